#include "transport/ofi/driver.h"

#include "base/fork.h"
#include "base/lock.h"
#include "memory/mapping.h"
#include "transport/ofi/nic_choice.h"
#include "transport/ofi/progress.h"
#include "transport/ofi/provider.h"
#include "transport/ofi/receive.h"
#include "transport/ofi/send.h"
#include "transport/ofi/setup.h"
#include "transport/peer_table.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#define DESCRIPTORS_TO_OPEN 32

static struct nic_list nics;
static struct error open_failure;

AFTER_FORK_IN_CHILD() {
  fabric.info = NULL;
  nics = (struct nic_list){0};
  open_failure.result = ecclSuccess;
}

/* ---- Opening and closing ---- */

static void close_fabric(void) {
  for (enum endpoint_kind kind = ENDPOINT_KINDS; kind-- > 0;)
    mr_close_endpoint(kind);
  ofi_send_close();
  ofi_receive_close();
  fabric_close();
}

/* The shm provider names an endpoint after the process and a count. The program's own instance of
 * libfabric counts from the same number. */
static void name_endpoints_apart(struct fi_info *info) {
  char *name = NULL;
  if (asprintf(&name, "fi_shm://eccl-%d", getpid()) < 0)
    return;
  free(info->src_addr);
  info->src_addr = name;
  info->src_addrlen = strlen(name) + 1;
}

static ecclResult_t open_parts(struct fi_info *info, struct error *error) {
  TRY(fabric_open(info, ofi_receive_write, error));
  mr_find_limits();
  TRY(ofi_send_open(error));
  return ofi_receive_open(error);
}

static ecclResult_t open_fabric(int nic, struct error *error) {
  struct fi_info *info = libfabric.dupinfo(nics.offers[nic]);
  if (!info)
    return error_no_memory(error);
  if (provider_is(info, "shm"))
    name_endpoints_apart(info);
  if (open_parts(info, error)) {
    close_fabric();
    return error->result;
  }
  LOG(LOG_INFO, "libfabric %u.%u uses provider %s on %s, and %s long messages",
      FI_MAJOR(libfabric.version()), FI_MINOR(libfabric.version()), info->fabric_attr->prov_name,
      info->domain_attr->name, mr_limits.allows_user_memory ? "registers" : "copies");
  /* That provider dereferences a null pointer when a peer closes an endpoint that is still
   * connecting. */
  if (provider_is(info, "shm") && libfabric.version() < FI_VERSION(2, 0))
    LOG(LOG_WARN, "this libfabric's shm provider can crash a rank when a peer fails; use libfabric "
                  "2, or ECCL_TRANSPORT=shm,ofi with another provider");
  for (int other = 0; other < nics.count; other++)
    if (other != nic)
      nics.infos[other] = (struct nic_info){0};
  ofi_progress_start();
  return ecclSuccess;
}

/* A provider that runs out of file descriptors reports another error, or is not listed at all. So
 * check for that cause first. */
static bool lacks_descriptors(struct error *error) {
  int spares[DESCRIPTORS_TO_OPEN];
  int count = 0;
  while (count < DESCRIPTORS_TO_OPEN && (spares[count] = eventfd(0, EFD_CLOEXEC)) >= 0)
    count++;
  if (count < DESCRIPTORS_TO_OPEN)
    error_describe_system(error, "libfabric cannot open an endpoint");
  for (int i = 0; i < count; i++)
    descriptor_close(&spares[i]);
  return count < DESCRIPTORS_TO_OPEN;
}

static ecclResult_t list_nics(const char *name, bool allows_sockets, const struct peer_info *info,
                              struct error *error) {
  struct signal_handlers handlers;
  signal_handlers_save(&handlers);
  ecclResult_t result = libfabric_load(error);
  if (result == ecclSuccess &&
      (result = provider_list_nics(name, allows_sockets, &info->listen_address, &nics, error)) &&
      !lacks_descriptors(error))
    provider_list_found(error);
  signal_handlers_restore(&handlers);
  return result;
}

/* If tcp is allowed too and the settings name no provider, libfabric is used only for RDMA
 * hardware, and it is no error if there is none. */
static ecclResult_t ofi_advertise(struct peer_table *table, const struct settings *settings,
                                  struct error *error) {
  const char *name = settings->fabric_provider;
  table->requires_fabric = !transport_is_allowed(&table->choice, "tcp") || *name;
  if (!table->requires_fabric && !provider_hardware_exists())
    return ecclSuccess;
  struct error cause;
  if (!nics.count && list_nics(name, table->requires_fabric, &table->info, &cause)) {
    if (table->requires_fabric)
      return error_set(error, cause.result, "the ofi transport cannot start: %s", cause.text);
    error_describe(&table->unused_hardware, cause.result, "the RDMA hardware of %s is not used: %s",
                   table->info.host.name, cause.text);
    return ecclSuccess;
  }
  if (*name && !provider_is(nics.offers[0], name))
    return error_set(error, ecclInvalidUsage,
                     "ECCL_OFI_PROVIDER is \"%.100s\" while other communicators of this process "
                     "use %s",
                     name, nics.offers[0]->fabric_attr->prov_name);
  table->info.fabric = provider_digest(nics.offers[0], &table->info.host);
  memcpy(table->info.nics, nics.infos, sizeof nics.infos);
  return ecclSuccess;
}

/* Without the fabric, this process refuses it to each peer, which then falls back to TCP too. */
static ecclResult_t ofi_start(const struct peer_table *table, struct error *error) {
  if (!fabric.info && !open_failure.result) {
    struct signal_handlers handlers;
    signal_handlers_save(&handlers);
    if (open_fabric(nic_choice(table->infos, table->size, table->rank), &open_failure)) {
      lacks_descriptors(&open_failure);
      setup_refuse_all(&open_failure);
    }
    signal_handlers_restore(&handlers);
  }
  if (open_failure.result && table->requires_fabric)
    return error_set(error, open_failure.result, "the ofi transport cannot start: %s",
                     open_failure.text);
  return ecclSuccess;
}

static bool ofi_has_fallen_back(const struct connection *connection) {
  return connection->ofi && ofi_peer_decision(connection->ofi) == DECISION_TCP;
}

static void ofi_shut_down(void) {
  ofi_progress_stop();
  if (fabric.info)
    close_fabric();
  provider_free_nics(&nics);
  open_failure.result = ecclSuccess;
  setup_refuse_all(NULL);
}

static void ofi_halt(void) {
  fabric.is_halted = true;
}

static ecclResult_t ofi_visit_providers(const struct settings *settings,
                                        const struct transport_choice *choice,
                                        ecclInfoVisitor_t visit, void *argument,
                                        struct error *error) {
  const char *name = settings->fabric_provider;
  bool is_allowed = transport_is_allowed(choice, "ofi");
  struct listen_address listen_address;
  TRY(listen_address_discover(settings, 0, &listen_address, error));
  struct error reason = {.text = "libfabric has no provider with reliable messages and RMA"};
  struct fi_info *offers = NULL;
  struct nic_list usable = {0};
  struct signal_handlers handlers;
  library_lock();
  signal_handlers_save(&handlers);
  if (libfabric_load(&reason) == ecclSuccess && (offers = provider_find_offers(NULL)) && is_allowed)
    provider_list_nics(name, !transport_is_allowed(choice, "tcp"), &listen_address, &usable,
                       &reason);
  signal_handlers_restore(&handlers);
  library_unlock();
  struct peer_info alone = {0};
  memcpy(alone.nics, usable.infos, sizeof alone.nics);
  const struct fi_info *chosen = usable.count ? usable.offers[nic_choice(&alone, 1, 0)] : NULL;
  for (const struct fi_info *offer = offers; offer; offer = offer->next)
    if (provider_offer_is_first(offers, offer, true))
      visit(&(ecclInfo_t){offer->fabric_attr->prov_name, offer->domain_attr->name, "",
                          chosen && provider_offers_match(offer, chosen, true)},
            argument);
  bool is_named_missing = is_allowed && *name && !chosen;
  if (offers) {
    provider_free_nics(&usable);
    libfabric.freeinfo(offers);
  } else {
    visit(&(ecclInfo_t){"none", "", reason.text, false}, argument);
  }
  return is_named_missing
             ? settings_reject(error, "ECCL_OFI_PROVIDER", name,
                               "a provider that libfabric offers on a usable interface")
             : ecclSuccess;
}

/* ---- The program's registrations ---- */

/* A buffer that cannot be pinned is left without a region, and is copied when it is sent. */
static ecclResult_t ofi_register(void *address, size_t bytes, struct mr **mr, struct error *error) {
  size_t offset = (uintptr_t)address % page_bytes();
  if (msync((char *)address - offset, offset + bytes, MS_ASYNC) < 0)
    return error_set(error, ecclSystemError, "cannot register memory that is not mapped");
  if (!fabric.info || !mr_limits.allows_user_memory)
    return ecclSuccess;
  if (!(*mr = mr_create(address, bytes, FI_REMOTE_READ)))
    return error_no_memory(error);
  struct error cause;
  if (mr_remote_address(*mr, address, &(struct remote_address){0}, &cause)) {
    LOG(LOG_INFO, "a buffer of %zu bytes stays unregistered: %s", bytes, cause.text);
    mr_drop(*mr);
    *mr = NULL;
  }
  return ecclSuccess;
}

const struct transport_driver ofi_driver = {
    .advertise = ofi_advertise,
    .start = ofi_start,
    .receive_setup = ofi_receive_setup,
    .has_fallen_back = ofi_has_fallen_back,
    .announce_sent = ofi_announce_sent,
    .shut_down = ofi_shut_down,
    .halt = ofi_halt,
    .register_memory = ofi_register,
    .deregister_memory = mr_drop,
    .visit_providers = ofi_visit_providers,
};
