#include "net/flow.h"

#include "net/socket.h"

#include <errno.h>
#include <sys/socket.h>

union descriptor_message {
  struct cmsghdr header;
  char space[CMSG_SPACE(sizeof(int))];
};

void flow_open(struct flow *flow, struct session session) {
  flow->watcher.socket = session.socket;
  flow->tls = session.tls;
  if (flow->send_socket < 0)
    flow->send_socket = session.socket;
  if (flow->tls)
    tls_allow_read_ahead(flow->tls);
}

void flow_close(struct flow *flow) {
  if (flow->send_socket != flow->watcher.socket)
    descriptor_close(&flow->send_socket);
  flow->send_socket = -1;
  watcher_close(&flow->watcher);
  tls_close(flow->tls);
  flow->tls = NULL;
  while (flow->descriptor_count)
    descriptor_close(&flow->descriptors[--flow->descriptor_count]);
}

/* ---- Writing ---- */

static size_t write_some(struct flow *flow, struct iovec *parts, size_t count) {
  struct msghdr message = {.msg_iov = parts, .msg_iovlen = count};
  ssize_t written = sendmsg(flow->send_socket, &message, MSG_NOSIGNAL);
  flow->cannot_write = written < 0 && (errno == EPIPE || errno == ECONNRESET);
  return written > 0 ? (size_t)written : 0;
}

bool flow_flush(struct flow *flow, struct byte_queue *backlog) {
  struct iovec queued = {backlog->data + backlog->start, byte_queue_length(backlog)};
  size_t written = write_some(flow, &queued, 1);
  backlog->start += written;
  return written > 0;
}

bool flow_write(struct flow *flow, const struct packet *packet, const void *payload,
                struct byte_queue *backlog) {
  struct iovec parts[] = {{(void *)packet, sizeof *packet}, {(void *)payload, packet->bytes}};
  if (flow->tls) {
    if (!tls_encrypt(flow->tls, parts, ARRAY_LENGTH(parts), backlog))
      return false;
    flow_flush(flow, backlog);
    return true;
  }
  size_t written = write_some(flow, parts, ARRAY_LENGTH(parts));
  for (size_t i = 0; i < ARRAY_LENGTH(parts); i++) {
    size_t skipped = size_min(written, parts[i].iov_len);
    written -= skipped;
    if (skipped < parts[i].iov_len &&
        !byte_queue_append(backlog, (char *)parts[i].iov_base + skipped,
                           parts[i].iov_len - skipped))
      return false;
  }
  return true;
}

bool flow_pass_descriptor(struct flow *flow, const struct packet *packet, int descriptor) {
  union descriptor_message control = {0};
  control.header = (struct cmsghdr){
      .cmsg_len = CMSG_LEN(sizeof descriptor), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  memcpy(CMSG_DATA(&control.header), &descriptor, sizeof descriptor);
  struct iovec part = {(void *)packet, sizeof *packet};
  struct msghdr message = {
      .msg_iov = &part, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
  /* A Unix socket takes so short a message whole or not at all. */
  return sendmsg(flow->send_socket, &message, MSG_NOSIGNAL) > 0;
}

/* ---- Reading ---- */

static void save_descriptors(struct flow *flow, struct msghdr *message) {
  for (struct cmsghdr *header = CMSG_FIRSTHDR(message); header;
       header = CMSG_NXTHDR(message, header)) {
    for (size_t offset = 0; CMSG_LEN(offset) < header->cmsg_len; offset += sizeof(int)) {
      int descriptor = -1;
      memcpy(&descriptor, CMSG_DATA(header) + offset, sizeof descriptor);
      if (flow->descriptor_count < (int)ARRAY_LENGTH(flow->descriptors))
        flow->descriptors[flow->descriptor_count++] = descriptor_own(descriptor);
      else
        descriptor_close(&descriptor);
    }
  }
}

static ssize_t read_plain(struct flow *flow, struct iovec *parts, size_t count) {
  union descriptor_message control;
  struct msghdr message = {.msg_iov = parts,
                           .msg_iovlen = count,
                           .msg_control = &control,
                           .msg_controllen = sizeof control};
  ssize_t got = recvmsg(flow->watcher.socket, &message, MSG_CMSG_CLOEXEC);
  if (got < 0)
    return got;
  save_descriptors(flow, &message);
  errno = got ? EMFILE : ECONNRESET;
  return got && !(message.msg_flags & MSG_CTRUNC) ? got : -1;
}

struct flow_result flow_read(struct flow *flow, void *payload, size_t missing) {
  size_t kept = flow->ahead_end - flow->ahead_start;
  memmove(flow->read_ahead, flow->read_ahead + flow->ahead_start, kept);
  flow->ahead_start = 0;
  flow->ahead_end = kept;
  /* A long payload is likely to be followed by another. Reading only its header spares it a copy.
   */
  struct iovec parts[] = {
      {payload, missing},
      {flow->read_ahead + kept, missing ? sizeof(struct packet) : FLOW_READ_AHEAD_BYTES - kept}};
  struct iovec *first = parts + !missing;
  size_t count = ARRAY_LENGTH(parts) - !missing;
  ssize_t got = flow->tls ? tls_read(flow->tls, first, count) : read_plain(flow, first, count);
  if (got < 0)
    return (struct flow_result){.failure = socket_would_block() ? EAGAIN : errno};
  size_t filled = size_min((size_t)got, missing);
  flow->ahead_end += (size_t)got - filled;
  return (struct flow_result){.filled = filled};
}

int flow_take_descriptor(struct flow *flow) {
  int descriptor = flow->descriptors[0];
  flow->descriptors[0] = flow->descriptors[1];
  flow->descriptor_count--;
  return descriptor;
}
