#include "transport/ofi/ofi.h"

#include "base/clock.h"
#include "base/fork.h"
#include "base/lock.h"
#include "transport/ofi/fetch.h"
#include "transport/ofi/provider.h"

#include <sys/eventfd.h>

/* A fabric that cannot wake the process is looked at less often the longer it has been quiet. */
#define QUIET_PER_NAP 8
#define SHORTEST_NAP (20 * MICROSECOND)
#define LONGEST_NAP (10 * MILLISECOND)

#define DESCRIPTORS_TO_OPEN 32

static bool must_retry;
static int64_t quiet_since;

AFTER_FORK_IN_CHILD() {
  fabric.info = NULL;
  regions_forget();
}

/* ---- Progress ---- */

void ofi_poll(void) {
  port_poll(&fabric.ports[PORT_MAIN]);
  must_retry = fetches_advance();
  must_retry |= partners_retry();
  if (fabric.failure.result)
    partners_tidy();
}

static int64_t prepare_sleep(void) {
  ofi_poll();
  partners_tidy();
  if (fabric.is_halted) {
    for (enum port_kind port = 0; port < PORTS; port++)
      poller_take_socket(&fabric.ports[port].watcher);
    return NEVER;
  }
  enum port_rest rest = must_retry ? REST_NAP : REST_SLEEP;
  for (enum port_kind port = 0; port < PORTS; port++) {
    enum port_rest own = port_prepare_rest(&fabric.ports[port]);
    rest = own < rest ? own : rest;
  }
  int64_t now = clock_now();
  if (fabric.has_news) {
    fabric.has_news = false;
    quiet_since = now;
    return 0;
  }
  if (rest == REST_NONE)
    return now;
  int64_t nap = clock_earlier(SHORTEST_NAP + (now - quiet_since) / QUIET_PER_NAP, LONGEST_NAP);
  return rest == REST_NAP ? now + nap : NEVER;
}

static const struct poller_source source = {ofi_poll, prepare_sleep};

/* ---- Opening and closing ---- */

static void close_fabric(bool has_partners) {
  for (enum port_kind port = PORTS; port-- > 0;)
    regions_close_port(port);
  if (has_partners)
    partners_close();
  pool_free(&frame_pool);
  fabric_close();
}

static ecclResult_t open_provider(const char *name, bool takes_sockets,
                                  const struct peer_info *peer_info, struct error *error) {
  struct fi_info *info = NULL;
  TRY(provider_choose(name, takes_sockets, &peer_info->listen_address, &info, error));
  pool_init(&frame_pool, sizeof(struct buffer_record), FRAME_MAX_BYTES, FI_REMOTE_READ);
  fetches_reset();
  bool is_open = fabric_open(info, error) == ecclSuccess;
  if (!is_open || partners_open(error)) {
    close_fabric(is_open);
    return error->result;
  }
  LOG(LOG_INFO, "libfabric %u.%u uses provider %s on %s", FI_MAJOR(libfabric.version()),
      FI_MINOR(libfabric.version()), info->fabric_attr->prov_name, info->domain_attr->name);
  /* It follows a null pointer when a peer has closed an endpoint that was still connecting. */
  if (provider_is(info, "shm") && libfabric.version() < FI_VERSION(2, 0))
    LOG(LOG_WARN, "this libfabric's shm provider can crash a rank when a peer fails; use libfabric "
                  "2, or ECCL_TRANSPORT=shm,ofi with another provider");
  poller_set_source(&source);
  return ecclSuccess;
}

/* A provider that runs out of descriptors reports something else, or goes missing. */
static void explain(struct error *error) {
  int spares[DESCRIPTORS_TO_OPEN];
  int count = 0;
  while (count < DESCRIPTORS_TO_OPEN && (spares[count] = eventfd(0, EFD_CLOEXEC)) >= 0)
    count++;
  if (count < DESCRIPTORS_TO_OPEN)
    error_describe_system(error, "libfabric cannot open an endpoint");
  for (int i = 0; i < count; i++)
    descriptor_close(&spares[i]);
  if (count == DESCRIPTORS_TO_OPEN)
    provider_list_found(error);
}

static ecclResult_t start(const char *name, bool takes_sockets, const struct peer_info *peer_info,
                          struct error *error) {
  struct signal_handlers handlers;
  signal_handlers_save(&handlers);
  ecclResult_t result = libfabric_load(error);
  if (result == ecclSuccess && (result = open_provider(name, takes_sockets, peer_info, error)))
    explain(error);
  signal_handlers_restore(&handlers);
  return result;
}

ecclResult_t ofi_advertise(const struct settings *settings, const struct transport_choice *choice,
                           struct peer_info *peer_info, struct error *error) {
  const char *name = settings->fabric_provider;
  bool is_optional = transport_is_allowed(choice, &tcp_transport) && !*name;
  if (is_optional && !provider_hardware_exists())
    return ecclSuccess;
  struct error cause;
  if (!fabric.info && start(name, !is_optional, peer_info, &cause)) {
    if (!is_optional)
      return error_set(error, cause.result, "the ofi transport cannot start: %s", cause.text);
    LOG(LOG_INFO, "the RDMA hardware is not used: %s", cause.text);
    return ecclSuccess;
  }
  if (*name && !provider_is(fabric.info, name))
    return error_set(error, ecclInvalidUsage,
                     "ECCL_OFI_PROVIDER is \"%.100s\" while other communicators of this process "
                     "use %s",
                     name, fabric.info->fabric_attr->prov_name);
  peer_info->fabric = provider_digest(fabric.info, &peer_info->host);
  return ecclSuccess;
}

void ofi_greeted(struct connection *connection, const struct receive_buffer *buffer) {
  if (fabric.info)
    partner_greeted(connection, buffer);
}

void ofi_shut_down(void) {
  if (!fabric.info)
    return;
  poller_set_source(NULL);
  close_fabric(true);
}

void ofi_halt(void) {
  fabric.is_halted = true;
}

ecclResult_t ofi_visit_providers(const struct settings *settings,
                                 const struct transport_choice *choice, ecclInfoVisitor_t visit,
                                 void *argument, struct error *error) {
  const char *name = settings->fabric_provider;
  bool is_allowed = transport_is_allowed(choice, &ofi_transport);
  struct listen_address listen_address;
  TRY(listen_address_discover(settings, 0, &listen_address, error));
  struct error lack = {.text = "libfabric has no provider with reliable messages and RMA"};
  struct fi_info *offers = NULL;
  struct fi_info *chosen = NULL;
  struct signal_handlers handlers;
  library_lock();
  signal_handlers_save(&handlers);
  if (libfabric_load(&lack) == ecclSuccess && (offers = provider_find_offers(NULL)) && is_allowed)
    provider_choose(name, !transport_is_allowed(choice, &tcp_transport), &listen_address, &chosen,
                    &lack);
  signal_handlers_restore(&handlers);
  library_unlock();
  for (const struct fi_info *offer = offers; offer; offer = offer->next)
    if (provider_offer_is_first(offers, offer, true))
      visit(&(ecclInfo_t){offer->fabric_attr->prov_name, offer->domain_attr->name, "",
                          chosen && provider_offers_match(offer, chosen, true)},
            argument);
  bool lacks_named = is_allowed && *name && !chosen;
  if (offers) {
    libfabric.freeinfo(chosen);
    libfabric.freeinfo(offers);
  } else {
    visit(&(ecclInfo_t){"none", "", lack.text, false}, argument);
  }
  return lacks_named ? settings_reject(error, "ECCL_OFI_PROVIDER", name,
                                       "a provider that libfabric offers on a usable interface")
                     : ecclSuccess;
}

/* ---- The program's registrations ---- */

ecclResult_t ofi_register(void *address, size_t bytes, struct region **region,
                          struct error *error) {
  if (!(*region = region_create(address, bytes, FI_REMOTE_READ)))
    return error_no_memory(error);
  struct remote_place place;
  ecclResult_t result = region_expose(*region, address, &place, error);
  if (result != ecclSuccess)
    region_drop(*region);
  return result;
}
