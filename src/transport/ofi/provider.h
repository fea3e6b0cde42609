/* Which of libfabric's providers and network cards this process uses. */
#ifndef ECCL_TRANSPORT_OFI_PROVIDER_H
#define ECCL_TRANSPORT_OFI_PROVIDER_H

#include "net/peer_info.h"
#include "transport/ofi/library.h"

/* Asks the kernel, so that a machine without any never loads libfabric. */
bool provider_hardware_exists(void);

/* Takes the provider of that name; without one, RDMA hardware, or else tcp if `allows_sockets`. A
 * provider that runs on sockets gets the first of the endpoint's addresses that it can use. */
ecclResult_t provider_choose(const char *name, bool allows_sockets,
                             const struct listen_address *listen_address, struct fi_info **chosen,
                             struct error *error);

/* Whether the provider goes by that name: "tcp;ofi_rxm" is also "tcp". */
bool provider_is(const struct fi_info *info, const char *name);
bool provider_runs_on_sockets(const struct fi_info *info);
/* Equal for processes that can reach each other over the fabric, and never 0. */
uint64_t provider_digest(const struct fi_info *info, const struct host *host);

/* Everything that suits the transport, of one provider or of all; NULL if nothing does. */
struct fi_info *provider_find_offers(const char *name);
/* Whether two offers are of one provider, and with `and_device` for one device too. */
bool provider_offers_match(const struct fi_info *a, const struct fi_info *b, bool and_device);
/* Whether no offer before this one matches it. */
bool provider_offer_is_first(const struct fi_info *offers, const struct fi_info *offer,
                             bool and_device);

/* Adds the providers that libfabric offers here to the text of an error. */
void provider_list_found(struct error *error);

#endif
