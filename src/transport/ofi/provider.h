/* Chooses the libfabric provider, and lists the network cards (NICs) that it can use. An "offer" is
 * one entry of the list from fi_getinfo. The ofi transport calls this with the library lock. It has
 * no state. */
#ifndef ECCL_TRANSPORT_OFI_PROVIDER_H
#define ECCL_TRANSPORT_OFI_PROVIDER_H

#include "net/peer_info.h"
#include "transport/ofi/library.h"

/* Looks for RDMA devices in sysfs, so that a machine without any never loads libfabric. */
bool provider_hardware_exists(void);

/* One offer for each NIC of a provider. It starts as zeros. */
struct nic_list {
  int count;
  struct fi_info *offers[MAX_NICS];
  struct nic_info infos[MAX_NICS];
};

/* Lists the NICs of the provider of that name. If the name is empty, it takes a provider for RDMA
 * hardware, or else tcp if `allows_sockets`. A provider that runs on sockets gets only the first of
 * the listen addresses that it can use. */
ecclResult_t provider_list_nics(const char *name, bool allows_sockets,
                                const struct listen_address *listen_address, struct nic_list *nics,
                                struct error *error);
void provider_free_nics(struct nic_list *nics);

/* Whether the provider goes by that name: "tcp;ofi_rxm" is also "tcp". */
bool provider_is(const struct fi_info *info, const char *name);
bool provider_runs_on_sockets(const struct fi_info *info);
/* Whether a wait object of the provider is worth sleeping on. */
bool provider_signals_arrivals(const struct fi_info *info);
/* Returns a value that is equal for processes that can reach each other over the fabric, and is
 * never 0. */
uint64_t provider_digest(const struct fi_info *info, const struct host *host);

/* The offers that suit the transport, from one provider or, if `name` is NULL, from all. Returns
 * NULL if there are none. */
struct fi_info *provider_find_offers(const char *name);
/* Whether two offers are of one provider, and with `and_device` for one device too. */
bool provider_offers_match(const struct fi_info *a, const struct fi_info *b, bool and_device);
/* Whether no offer before this one matches it. */
bool provider_offer_is_first(const struct fi_info *offers, const struct fi_info *offer,
                             bool and_device);

/* Adds the providers that libfabric offers here to the text of an error. */
void provider_list_found(struct error *error);

#endif
