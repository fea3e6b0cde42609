#include "transport/ofi/fabric.h"

#include "base/list.h"
#include "transport/ofi/provider.h"

#include <rdma/fi_cm.h>

#define COMPLETIONS_PER_READ 16
/* This bounds the time for which a busy endpoint holds the lock. */
#define READS_PER_POLL 16

#define CLOSE(object) ((object) ? (void)fi_close(&(object)->fid) : (void)0, (object) = NULL)

struct fabric fabric;

ecclResult_t fabric_open(struct fi_info *info, void (*written)(uint32_t data),
                         struct error *error) {
  fabric = (struct fabric){.info = info, .written = written};
  TRY(libfabric_check(libfabric.fabric(info->fabric_attr, &fabric.fabric, NULL), "open the fabric",
                      error));
  TRY(libfabric_check(fi_domain(fabric.fabric, info, &fabric.domain, NULL), "open the domain",
                      error));
  TRY(endpoint_open(&fabric.endpoints[ENDPOINT_MAIN], error));
  size_t bytes = sizeof fabric.name;
  return libfabric_check(fi_getname(&fabric.endpoints[ENDPOINT_MAIN].ep->fid, fabric.name, &bytes),
                         "get the endpoint's address", error);
}

void fabric_close(void) {
  CLOSE(fabric.domain);
  CLOSE(fabric.fabric);
  libfabric.freeinfo(fabric.info);
  fabric.info = NULL;
}

/* ---- Opening and closing endpoints ---- */

static void on_ready(struct watcher *watcher) {
  endpoint_poll(CONTAINER_OF(watcher, struct endpoint, watcher));
}

static int open_completions(struct endpoint *endpoint) {
  struct fi_cq_attr wanted = {.size = fabric.info->tx_attr->size + fabric.info->rx_attr->size,
                              .format = FI_CQ_FORMAT_DATA,
                              .wait_obj = FI_WAIT_FD};
  if (provider_signals_arrivals(fabric.info) &&
      fi_cq_open(fabric.domain, &wanted, &endpoint->cq, NULL) == 0) {
    int socket = -1;
    if (fi_control(&endpoint->cq->fid, FI_GETWAIT, &socket) == 0)
      endpoint->watcher.socket = socket;
    return 0;
  }
  endpoint->cq = NULL;
  wanted.wait_obj = FI_WAIT_NONE;
  return fi_cq_open(fabric.domain, &wanted, &endpoint->cq, NULL);
}

/* Without an event queue, efa aborts the process when a peer uses a key that has been closed. */
static void add_event_queue(struct endpoint *endpoint) {
  struct fi_eq_attr wanted = {.wait_obj = FI_WAIT_NONE};
  if (fi_eq_open(fabric.fabric, &wanted, &endpoint->eq, NULL) != 0)
    endpoint->eq = NULL;
  else if (fi_ep_bind(endpoint->ep, &endpoint->eq->fid, 0) != 0)
    CLOSE(endpoint->eq);
}

static ecclResult_t create_and_bind(struct endpoint *endpoint, struct error *error) {
  struct fi_av_attr table = {.type = FI_AV_TABLE};
  TRY(libfabric_check(fi_av_open(fabric.domain, &table, &endpoint->av, NULL),
                      "open an address vector", error));
  TRY(libfabric_check(open_completions(endpoint), "open a completion queue", error));
  TRY(libfabric_check(fi_endpoint(fabric.domain, fabric.info, &endpoint->ep, NULL),
                      "open an endpoint", error));
  TRY(libfabric_check(fi_ep_bind(endpoint->ep, &endpoint->av->fid, 0), "bind an address vector",
                      error));
  TRY(libfabric_check(fi_ep_bind(endpoint->ep, &endpoint->cq->fid, FI_TRANSMIT | FI_RECV),
                      "bind a completion queue", error));
  add_event_queue(endpoint);
  TRY(libfabric_check(fi_enable(endpoint->ep), "enable an endpoint", error));
  if (endpoint->watcher.socket >= 0 && !watcher_watch(&endpoint->watcher, EPOLLIN))
    return error_system(error, "cannot watch a completion queue");
  return ecclSuccess;
}

ecclResult_t endpoint_open(struct endpoint *endpoint, struct error *error) {
  *endpoint = (struct endpoint){.generation = endpoint->generation + 1};
  watcher_init(&endpoint->watcher, &process_loop, on_ready);
  endpoint->watcher.set = WATCHER_DATA;
  ecclResult_t result = create_and_bind(endpoint, error);
  if (result != ecclSuccess)
    endpoint_close(endpoint);
  return result;
}

void endpoint_close(struct endpoint *endpoint) {
  watcher_take_socket(&endpoint->watcher);
  CLOSE(endpoint->ep);
  CLOSE(endpoint->eq);
  CLOSE(endpoint->cq);
  CLOSE(endpoint->av);
}

void endpoint_abandon(struct endpoint *endpoint) {
  watcher_take_socket(&endpoint->watcher);
  *endpoint = (struct endpoint){.generation = endpoint->generation};
}

ecclResult_t endpoint_resolve(struct endpoint *endpoint, const char name[FABRIC_NAME_BYTES],
                              fi_addr_t *address, struct error *error) {
  int inserted = fi_av_insert(endpoint->av, name, 1, address, 0, NULL);
  return libfabric_check(inserted ? inserted : -FI_EADDRNOTAVAIL, "resolve a peer's address",
                         error);
}

/* ---- Completions ---- */

static void report(void *context, uint64_t flags, int status, size_t bytes, uint64_t data) {
  fabric.has_progressed = true;
  struct fabric_op *op = context;
  /* A provider also reports errors that belong to no operation, such as an unknown sender's. */
  if (flags & FI_REMOTE_WRITE && !status)
    fabric.written((uint32_t)data);
  else if (!(flags & FI_REMOTE_WRITE) && op)
    op->done(op, status, bytes);
}

static ssize_t take_error(struct endpoint *endpoint) {
  struct fi_cq_err_entry entry = {0};
  ssize_t count = fi_cq_readerr(endpoint->cq, &entry, 0);
  if (count > 0)
    report(entry.op_context, entry.flags, entry.err > 0 ? -entry.err : -FI_EOTHER, 0, 0);
  return count;
}

void endpoint_poll(struct endpoint *endpoint) {
  for (int reads = 0; reads < READS_PER_POLL && endpoint->ep && !fabric.is_halted; reads++) {
    struct fi_cq_data_entry entries[COMPLETIONS_PER_READ];
    ssize_t count = fi_cq_read(endpoint->cq, entries, COMPLETIONS_PER_READ);
    for (ssize_t i = 0; i < count; i++)
      report(entries[i].op_context, entries[i].flags, 0, entries[i].len, entries[i].data);
    if (count == COMPLETIONS_PER_READ ||
        (count == -FI_EAVAIL && (count = take_error(endpoint)) > 0))
      continue;
    if (count != -FI_EAGAIN && count != -FI_EINTR)
      fabric.is_halted = libfabric_check(count, "read completions", &fabric.failure) != ecclSuccess;
    return;
  }
}

void endpoint_discard_events(struct endpoint *endpoint) {
  while (endpoint->eq && !fabric.is_halted &&
         fi_eq_readerr(endpoint->eq, &(struct fi_eq_err_entry){0}, 0) > 0) {
  }
}

enum endpoint_wait endpoint_prepare_wait(struct endpoint *endpoint) {
  if (!endpoint->ep)
    return WAIT_FOR_SOCKET;
  if (endpoint->watcher.socket < 0)
    return WAIT_BRIEFLY;
  struct fid *queue = &endpoint->cq->fid;
  int status = fi_trywait(fabric.fabric, &queue, 1);
  if (status != -FI_EAGAIN)
    return status ? WAIT_BRIEFLY : WAIT_FOR_SOCKET;
  endpoint_poll(endpoint);
  return WAIT_NOT_AT_ALL;
}
