#include "fuzz/fake_fabric.h"

#include "fuzz/input.h"
#include "transport/ofi/progress.h"
#include "transport/ofi/receive.h"
#include "transport/ofi/setup.h"

#include <rdma/fi_rma.h>

enum { CAPACITY = 4096 };

static struct fi_cq_data_entry posted[CAPACITY], completed[CAPACITY];
static size_t posted_count, completed_count;
static void *posted_buffers[CAPACITY];

static ssize_t complete(void *context, size_t bytes) {
  INSIST(completed_count < CAPACITY);
  completed[completed_count++] = (struct fi_cq_data_entry){context, .len = bytes};
  return 0;
}

/* NOLINTBEGIN(misc-unused-parameters): libfabric dictates them. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

static ssize_t receive(struct fid_ep *ep, void *buffer, size_t bytes, void *descriptor,
                       fi_addr_t source, void *context) {
  posted_buffers[posted_count] = buffer;
  posted[posted_count++] = (struct fi_cq_data_entry){context, .len = bytes};
  return 0;
}

static ssize_t send_nowhere(struct fid_ep *ep, const struct fi_msg *message, uint64_t flags) {
  return complete(message->context, 0);
}

static ssize_t inject_nowhere(struct fid_ep *ep, const void *buffer, size_t bytes,
                              fi_addr_t target) {
  return 0;
}

static ssize_t write_nowhere(struct fid_ep *ep, const void *buffer, size_t bytes, void *descriptor,
                             uint64_t data, fi_addr_t target, uint64_t address, uint64_t key,
                             void *context) {
  return complete(context, 0);
}

/* This writes the buffer, so that AddressSanitizer sees a read that is too long for it. */
static ssize_t read_zeros(struct fid_ep *ep, void *buffer, size_t bytes, void *descriptor,
                          fi_addr_t source, uint64_t address, uint64_t key, void *context) {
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

void fake_fabric_install(void) {
  static struct fi_ops_msg messages = {
      .recv = receive, .sendmsg = send_nowhere, .inject = inject_nowhere};
  static struct fi_ops_rma reads = {.read = read_zeros, .writedata = write_nowhere};
  static struct fi_ops_cq cq = {.read = read_completions};
  struct error error;
  INSIST(!endpoint_open(&fabric.endpoints[ENDPOINT_READER], &error));
  for (struct endpoint *endpoint = fabric.endpoints; endpoint < fabric.endpoints + ENDPOINT_KINDS;
       endpoint++) {
    watcher_take_socket(&endpoint->watcher);
    endpoint->ep->msg = &messages;
    endpoint->ep->rma = &reads;
    endpoint->cq->ops = &cq;
  }
  /* The receives must be posted again, to the fake endpoint. */
  ofi_receive_close();
  INSIST(!ofi_receive_open(&error));
}

void fake_fabric_add_peer(struct connection *connection) {
  struct ofi_peer *peer = setup_find_peer(connection);
  memcpy(peer->name, fabric.name, sizeof peer->name);
  peer->has_hello = true;
  peer->own_decision = peer->remote_decision = DECISION_FABRIC;
  for (; peer->grant_count < MAX_GRANTS / 2; peer->grant_count++)
    peer->grants[peer->grant_count] = (struct grant){0};
  ofi_poll();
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

void fake_fabric_deliver(struct connection *connection, const struct packet *packet,
                         const void *payload, size_t bytes, uint32_t sequence_offset) {
  const struct ofi_peer *peer = connection->ofi;
  struct message_header message_header = {peer->local_cookie, peer->received + sequence_offset,
                                          *packet};
  deliver(&message_header, sizeof message_header, payload, bytes);
}

void fake_fabric_deliver_bytes(const void *message, size_t bytes) {
  deliver(message, bytes, "", 0);
}
