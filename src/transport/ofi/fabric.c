#include "transport/ofi/fabric.h"

#include "base/list.h"
#include "transport/ofi/provider.h"

#include <rdma/fi_cm.h>

#define COMPLETIONS_PER_READ 16
/* Bounds the time that a busy port holds the lock. */
#define READS_PER_POLL 16

#define CLOSE(object) ((object) ? (void)fi_close(&(object)->fid) : (void)0, (object) = NULL)

struct fabric fabric;

ecclResult_t fabric_open(struct fi_info *info, struct error *error) {
  fabric = (struct fabric){.info = info, .runs_on_sockets = provider_runs_on_sockets(info)};
  TRY(libfabric_check(libfabric.fabric(info->fabric_attr, &fabric.fabric, NULL), "open the fabric",
                      error));
  TRY(libfabric_check(fi_domain(fabric.fabric, info, &fabric.domain, NULL), "open the domain",
                      error));
  TRY(port_open(&fabric.ports[PORT_MAIN], error));
  size_t bytes = sizeof fabric.name;
  return libfabric_check(fi_getname(&fabric.ports[PORT_MAIN].endpoint->fid, fabric.name, &bytes),
                         "tell the endpoint's address", error);
}

void fabric_close(void) {
  CLOSE(fabric.domain);
  CLOSE(fabric.fabric);
  libfabric.freeinfo(fabric.info);
  fabric.info = NULL;
}

/* ---- Opening and closing ports ---- */

static void serve(struct watcher *watcher) {
  port_poll(CONTAINER_OF(watcher, struct port, watcher));
}

static int open_completions(struct port *port) {
  struct fi_cq_attr wanted = {.size = fabric.info->tx_attr->size + fabric.info->rx_attr->size,
                              .format = FI_CQ_FORMAT_MSG,
                              .wait_obj = FI_WAIT_FD};
  if (fi_cq_open(fabric.domain, &wanted, &port->completions, NULL) == 0) {
    int socket = -1;
    if (fi_control(&port->completions->fid, FI_GETWAIT, &socket) == 0)
      port->watcher.socket = socket;
    return 0;
  }
  port->completions = NULL;
  wanted.wait_obj = FI_WAIT_NONE;
  return fi_cq_open(fabric.domain, &wanted, &port->completions, NULL);
}

static ecclResult_t assemble(struct port *port, struct error *error) {
  struct fi_av_attr table = {.type = FI_AV_TABLE};
  TRY(libfabric_check(fi_av_open(fabric.domain, &table, &port->addresses, NULL),
                      "open an address vector", error));
  TRY(libfabric_check(open_completions(port), "open a completion queue", error));
  TRY(libfabric_check(fi_endpoint(fabric.domain, fabric.info, &port->endpoint, NULL),
                      "open an endpoint", error));
  TRY(libfabric_check(fi_ep_bind(port->endpoint, &port->addresses->fid, 0),
                      "bind an address vector", error));
  TRY(libfabric_check(fi_ep_bind(port->endpoint, &port->completions->fid, FI_TRANSMIT | FI_RECV),
                      "bind a completion queue", error));
  TRY(libfabric_check(fi_enable(port->endpoint), "enable an endpoint", error));
  if (port->watcher.socket >= 0 && !poller_watch(&port->watcher, POLLER_DATA, EPOLLIN))
    return error_system(error, "cannot watch a completion queue");
  return ecclSuccess;
}

ecclResult_t port_open(struct port *port, struct error *error) {
  *port =
      (struct port){.watcher = {.socket = -1, .ready = serve}, .generation = port->generation + 1};
  ecclResult_t result = assemble(port, error);
  if (result != ecclSuccess)
    port_close(port);
  return result;
}

void port_close(struct port *port) {
  poller_take_socket(&port->watcher);
  CLOSE(port->endpoint);
  CLOSE(port->completions);
  CLOSE(port->addresses);
}

void port_abandon(struct port *port) {
  poller_take_socket(&port->watcher);
  *port = (struct port){.generation = port->generation};
}

ecclResult_t port_resolve(struct port *port, const char name[FABRIC_NAME_BYTES], fi_addr_t *address,
                          struct error *error) {
  int inserted = fi_av_insert(port->addresses, name, 1, address, 0, NULL);
  return libfabric_check(inserted ? inserted : -FI_EADDRNOTAVAIL, "resolve a peer's address",
                         error);
}

/* ---- Completions ---- */

static void report(void *context, int status, size_t bytes) {
  fabric.has_news = true;
  struct transfer *transfer = context;
  /* A provider also reports troubles that belong to no transfer, such as a stranger's. */
  if (transfer)
    transfer->done(transfer, status, bytes);
}

static ssize_t take_error(struct port *port) {
  struct fi_cq_err_entry entry = {0};
  ssize_t count = fi_cq_readerr(port->completions, &entry, 0);
  if (count > 0)
    report(entry.op_context, entry.err > 0 ? -entry.err : -FI_EOTHER, 0);
  return count;
}

void port_poll(struct port *port) {
  for (int reads = 0; reads < READS_PER_POLL && port->endpoint && !fabric.is_halted; reads++) {
    struct fi_cq_msg_entry entries[COMPLETIONS_PER_READ];
    ssize_t count = fi_cq_read(port->completions, entries, COMPLETIONS_PER_READ);
    for (ssize_t i = 0; i < count; i++)
      report(entries[i].op_context, 0, entries[i].len);
    if (count == COMPLETIONS_PER_READ || (count == -FI_EAVAIL && (count = take_error(port)) > 0))
      continue;
    if (count != -FI_EAGAIN && count != -FI_EINTR)
      fabric.is_halted = libfabric_check(count, "read completions", &fabric.failure) != ecclSuccess;
    return;
  }
}

enum port_rest port_prepare_rest(struct port *port) {
  if (!port->endpoint)
    return REST_SLEEP;
  if (port->watcher.socket < 0)
    return REST_NAP;
  struct fid *queue = &port->completions->fid;
  int status = fi_trywait(fabric.fabric, &queue, 1);
  if (status != -FI_EAGAIN)
    return status ? REST_NAP : REST_SLEEP;
  port_poll(port);
  return REST_NONE;
}
