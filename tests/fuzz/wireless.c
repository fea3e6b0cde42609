#include "fuzz/wireless.h"

#include "fuzz/input.h"
#include "transport/ofi/ofi.h"
#include "transport/ofi/partner.h"

#include <rdma/fi_rma.h>

enum { CAPACITY = 4096 };

static struct fi_cq_msg_entry posted[CAPACITY], completed[CAPACITY];
static size_t posted_count, completed_count;
static void *posted_buffers[CAPACITY];

static ssize_t complete(void *context, size_t bytes) {
  INSIST(completed_count < CAPACITY);
  completed[completed_count++] = (struct fi_cq_msg_entry){context, .len = bytes};
  return 0;
}

/* NOLINTBEGIN(misc-unused-parameters): libfabric dictates them. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

static ssize_t receive(struct fid_ep *listen_address, void *buffer, size_t bytes, void *descriptor,
                       fi_addr_t source, void *context) {
  posted_buffers[posted_count] = buffer;
  posted[posted_count++] = (struct fi_cq_msg_entry){context, .len = bytes};
  return 0;
}

static ssize_t send_nowhere(struct fid_ep *listen_address, const void *buffer, size_t bytes,
                            void *descriptor, fi_addr_t target, void *context) {
  return complete(context, 0);
}

static ssize_t inject_nowhere(struct fid_ep *listen_address, const void *buffer, size_t bytes,
                              fi_addr_t target) {
  return 0;
}

/* It writes, so that AddressSanitizer sees a read that is too long for its place. */
static ssize_t read_zeros(struct fid_ep *listen_address, void *buffer, size_t bytes,
                          void *descriptor, fi_addr_t source, uint64_t address, uint64_t key,
                          void *context) {
  memset(buffer, 0, bytes);
  return complete(context, 0);
}

static ssize_t read_completions(struct fid_cq *queue, void *entries, size_t capacity) {
  size_t count = size_min(capacity, completed_count);
  completed_count -= count;
  memcpy(entries, completed + completed_count, count * sizeof *completed);
  return count ? (ssize_t)count : -FI_EAGAIN;
}
/* NOLINTEND(misc-unused-parameters) */

void wireless_install(void) {
  static struct fi_ops_msg messages = {
      .recv = receive, .send = send_nowhere, .inject = inject_nowhere};
  static struct fi_ops_rma reads = {.read = read_zeros};
  static struct fi_ops_cq completions = {.read = read_completions};
  struct error error;
  INSIST(!port_open(&fabric.ports[PORT_READER], &error));
  for (struct port *port = fabric.ports; port < fabric.ports + PORTS; port++) {
    poller_take_socket(&port->watcher);
    port->endpoint->msg = &messages;
    port->endpoint->rma = &reads;
    port->completions->ops = &completions;
  }
  /* Its receives must be posted anew. */
  partners_close();
  INSIST(!partners_open(&error));
}

void wireless_meet(struct connection *connection) {
  partners_tidy();
  struct partner *partner = partner_on(connection);
  memcpy(partner->name, fabric.name, sizeof partner->name);
  partner->has_greeted = true;
}

static void deliver(const void *head, size_t head_bytes, const void *rest, size_t rest_bytes) {
  ofi_poll();
  INSIST(posted_count-- > 0 && head_bytes + rest_bytes <= posted[posted_count].len);
  char *buffer = posted_buffers[posted_count];
  memcpy(buffer, head, head_bytes);
  memcpy(buffer + head_bytes, rest, rest_bytes);
  complete(posted[posted_count].op_context, head_bytes + rest_bytes);
  ofi_poll();
}

void wireless_deliver(struct connection *connection, const struct packet *packet,
                      const void *payload, size_t bytes, uint32_t lead) {
  const struct partner *partner = partner_on(connection);
  struct preamble preamble = {partner->issued, partner->received + lead, *packet};
  deliver(&preamble, sizeof preamble, payload, bytes);
}

void wireless_deliver_bytes(const void *message, size_t bytes) {
  deliver(message, bytes, "", 0);
}
