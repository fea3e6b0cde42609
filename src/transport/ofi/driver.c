#include "transport/ofi/driver.h"

#include "base/clock.h"
#include "base/fork.h"
#include "base/lock.h"
#include "transport/ofi/provider.h"
#include "transport/ofi/rma_read.h"

#include <sys/eventfd.h>

#define DESCRIPTORS_TO_OPEN 32

/* A provider that cannot wake the process is polled at intervals, which grow with the time that it
 * has been idle. */
#define IDLE_TIME_PER_INTERVAL 8
#define MIN_POLL_INTERVAL (20 * MICROSECOND)
#define MAX_POLL_INTERVAL (10 * MILLISECOND)

static bool must_retry;
static int64_t idle_since;

AFTER_FORK_IN_CHILD() {
  fabric.info = NULL;
}

/* ---- Progress ---- */

void ofi_poll(void) {
  endpoint_poll(&fabric.endpoints[ENDPOINT_MAIN]);
  must_retry = rma_reads_advance();
  must_retry |= ofi_peers_retry();
  if (fabric.failure.result)
    ofi_peers_clean_up();
}

/* Returns the time until which the process may sleep. */
static int64_t prepare_sleep(void) {
  ofi_poll();
  ofi_peers_clean_up();
  if (fabric.is_halted) {
    for (enum endpoint_kind kind = 0; kind < ENDPOINT_KINDS; kind++)
      watcher_take_socket(&fabric.endpoints[kind].watcher);
    return NEVER;
  }
  enum endpoint_wait wait = must_retry ? WAIT_BRIEFLY : WAIT_FOR_SOCKET;
  for (enum endpoint_kind kind = 0; kind < ENDPOINT_KINDS; kind++) {
    enum endpoint_wait own = endpoint_prepare_wait(&fabric.endpoints[kind]);
    wait = own < wait ? own : wait;
  }
  int64_t now = clock_now();
  if (fabric.has_progressed) {
    fabric.has_progressed = false;
    idle_since = now;
    return 0;
  }
  if (wait == WAIT_NOT_AT_ALL)
    return now;
  int64_t interval = clock_earlier(MIN_POLL_INTERVAL + (now - idle_since) / IDLE_TIME_PER_INTERVAL,
                                   MAX_POLL_INTERVAL);
  return wait == WAIT_BRIEFLY ? now + interval : NEVER;
}

static const struct event_source progress_source = {ofi_poll, prepare_sleep};

/* ---- Opening and closing ---- */

static void close_fabric(bool has_peers) {
  for (enum endpoint_kind kind = ENDPOINT_KINDS; kind-- > 0;)
    mr_close_endpoint(kind);
  if (has_peers)
    ofi_peers_close();
  buffer_pool_free(&ofi_frame_pool);
  fabric_close();
}

static ecclResult_t open_provider(const char *name, bool allows_sockets,
                                  const struct peer_info *peer_info, struct error *error) {
  struct fi_info *info = NULL;
  TRY(provider_choose(name, allows_sockets, &peer_info->listen_address, &info, error));
  buffer_pool_init(&ofi_frame_pool, sizeof(struct pool_buffer), FRAME_MAX_BYTES, FI_REMOTE_READ);
  bool is_open = fabric_open(info, error) == ecclSuccess;
  if (!is_open || ofi_peers_open(error)) {
    close_fabric(is_open);
    return error->result;
  }
  LOG(LOG_INFO, "libfabric %u.%u uses provider %s on %s", FI_MAJOR(libfabric.version()),
      FI_MINOR(libfabric.version()), info->fabric_attr->prov_name, info->domain_attr->name);
  /* That provider dereferences a null pointer when a peer closes an endpoint that is still
   * connecting. */
  if (provider_is(info, "shm") && libfabric.version() < FI_VERSION(2, 0))
    LOG(LOG_WARN, "this libfabric's shm provider can crash a rank when a peer fails; use libfabric "
                  "2, or ECCL_TRANSPORT=shm,ofi with another provider");
  process_loop_set_source(&progress_source);
  return ecclSuccess;
}

/* A provider that runs out of file descriptors reports another error, or is not listed at all. So
 * check for that cause first. */
static void explain_failure(struct error *error) {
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

static ecclResult_t start(const char *name, bool allows_sockets, const struct peer_info *peer_info,
                          struct error *error) {
  struct signal_handlers handlers;
  signal_handlers_save(&handlers);
  ecclResult_t result = libfabric_load(error);
  if (result == ecclSuccess && (result = open_provider(name, allows_sockets, peer_info, error)))
    explain_failure(error);
  signal_handlers_restore(&handlers);
  return result;
}

/* If tcp is allowed too and the settings name no provider, libfabric is used only for RDMA
 * hardware, and it is no error if there is none. */
static ecclResult_t ofi_advertise(const struct settings *settings,
                                  const struct transport_choice *choice,
                                  struct peer_info *peer_info, struct error *error) {
  const char *name = settings->fabric_provider;
  bool is_optional = transport_is_allowed(choice, "tcp") && !*name;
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

static void ofi_receive_hello(struct connection *connection, const struct receive_buffer *buffer) {
  if (fabric.info)
    ofi_peer_receive_hello(connection, buffer);
}

static void ofi_shut_down(void) {
  if (!fabric.info)
    return;
  process_loop_set_source(NULL);
  close_fabric(true);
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
  struct fi_info *chosen = NULL;
  struct signal_handlers handlers;
  library_lock();
  signal_handlers_save(&handlers);
  if (libfabric_load(&reason) == ecclSuccess && (offers = provider_find_offers(NULL)) && is_allowed)
    provider_choose(name, !transport_is_allowed(choice, "tcp"), &listen_address, &chosen, &reason);
  signal_handlers_restore(&handlers);
  library_unlock();
  for (const struct fi_info *offer = offers; offer; offer = offer->next)
    if (provider_offer_is_first(offers, offer, true))
      visit(&(ecclInfo_t){offer->fabric_attr->prov_name, offer->domain_attr->name, "",
                          chosen && provider_offers_match(offer, chosen, true)},
            argument);
  bool is_named_missing = is_allowed && *name && !chosen;
  if (offers) {
    libfabric.freeinfo(chosen);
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

static ecclResult_t ofi_register(void *address, size_t bytes, struct mr **mr, struct error *error) {
  if (!(*mr = mr_create(address, bytes, FI_REMOTE_READ)))
    return error_no_memory(error);
  struct remote_address remote;
  ecclResult_t result = mr_remote_address(*mr, address, &remote, error);
  if (result != ecclSuccess)
    mr_drop(*mr);
  return result;
}

const struct transport_driver ofi_driver = {
    .advertise = ofi_advertise,
    .receive_hello = ofi_receive_hello,
    .shut_down = ofi_shut_down,
    .halt = ofi_halt,
    .register_memory = ofi_register,
    .deregister_memory = mr_drop,
    .visit_providers = ofi_visit_providers,
};
