#include "net/connection.h"

#include "net/socket.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

/* Bounds the time that one busy connection holds the library lock. */
#define READS_PER_EVENT 16

union descriptor_message {
  struct cmsghdr header;
  char space[CMSG_SPACE(sizeof(int))];
};

/* ---- Opening and closing ---- */

static size_t backlog_bytes(const struct connection *connection) {
  return connection->backlog_end - connection->backlog_start;
}

static void drop_backlog(struct connection *connection) {
  free(connection->backlog);
  connection->backlog = NULL;
  connection->backlog_start = connection->backlog_end = connection->backlog_capacity = 0;
}

/* A connection to this same process is readable whenever it has a backlog, so it needs no EPOLLOUT.
 */
static void update_events(struct connection *connection) {
  bool needs_writable =
      backlog_bytes(connection) && connection->send_socket == connection->watcher.socket;
  if (!watcher_watch(&connection->watcher, EPOLLIN | (needs_writable ? EPOLLOUT : 0)))
    connection_fail_with_errno(connection, "cannot watch a connection");
}

static void on_ready(struct watcher *watcher) {
  struct connection *connection = CONTAINER_OF(watcher, struct connection, watcher);
  for (int i = 0; i < READS_PER_EVENT && connection_receive(connection, NULL); i++) {
  }
  connection_flush(connection);
}

void connection_init(struct connection *connection, struct event_loop *loop,
                     const struct connection_owner *owner, packet_check *is_valid) {
  connection->owner = owner;
  connection->is_valid = is_valid;
  connection->state = CONNECTION_CONNECTING;
  watcher_init(&connection->watcher, loop, on_ready);
  connection->send_socket = -1;
  connection->bytes_written = 1;
}

void connection_open(struct connection *connection) {
  assert(connection->state == CONNECTION_CONNECTING);
  connection->state = CONNECTION_OPEN;
  if (connection->send_socket < 0)
    connection->send_socket = connection->watcher.socket;
  socket_peer_address(connection->watcher.socket, &connection->peer_address);
  update_events(connection);
  if (connection->state == CONNECTION_OPEN && connection->owner->opened)
    connection->owner->opened(connection);
  connection_flush(connection);
}

/* Returns the buffer if the owner has not got it yet. The owner gets frames at their header. */
static struct receive_buffer *detach_incoming(struct connection *connection) {
  struct receive_buffer *buffer = connection->incoming;
  connection->incoming = NULL;
  buffer->is_being_received = false;
  if (buffer->packet.kind != PACKET_FRAME)
    return buffer;
  if (buffer->is_orphaned)
    receive_buffer_free(buffer);
  return NULL;
}

void connection_close(struct connection *connection, enum peer_status status) {
  if (connection->state == CONNECTION_CLOSED)
    return;
  connection->state = CONNECTION_CLOSED;
  if (connection->send_socket != connection->watcher.socket)
    descriptor_close(&connection->send_socket);
  connection->send_socket = -1;
  watcher_close(&connection->watcher);
  drop_backlog(connection);
  while (connection->descriptor_count)
    descriptor_close(&connection->descriptors[--connection->descriptor_count]);
  struct receive_buffer *unfinished = connection->incoming ? detach_incoming(connection) : NULL;
  if (unfinished)
    receive_buffer_free(unfinished);
  connection->owner->closed(connection, status);
}

void connection_fail(struct connection *connection, const struct error *error) {
  connection_close(connection, PEER_DROPPED);
  connection->owner->broken(connection, error);
}

void connection_fail_with_errno(struct connection *connection, const char *action) {
  struct error error;
  error_describe_system(&error, "%s", action);
  connection_fail(connection, &error);
}

/* ---- Writing ---- */

/* Write errors are ignored. The reading side sees the connection end too, but only after it has
 * delivered everything that the peer had sent. */
static size_t write_some(struct connection *connection, struct iovec *parts, size_t count) {
  struct msghdr message = {.msg_iov = parts, .msg_iovlen = count};
  ssize_t written = sendmsg(connection->send_socket, &message, MSG_NOSIGNAL);
  if (written <= 0)
    return 0;
  connection->bytes_written += (size_t)written;
  return (size_t)written;
}

static bool append_to_backlog(struct connection *connection, const char *data, size_t bytes) {
  if (connection->backlog_end + bytes > connection->backlog_capacity) {
    size_t capacity = 2 * backlog_bytes(connection) + bytes;
    char *larger = malloc(capacity);
    if (!larger) {
      connection_fail_with_errno(connection, "cannot queue a packet");
      return false;
    }
    size_t kept = backlog_bytes(connection);
    if (kept)
      memcpy(larger, connection->backlog + connection->backlog_start, kept);
    drop_backlog(connection);
    connection->backlog = larger;
    connection->backlog_end = kept;
    connection->backlog_capacity = capacity;
  }
  memcpy(connection->backlog + connection->backlog_end, data, bytes);
  connection->backlog_end += bytes;
  return true;
}

bool connection_flush(struct connection *connection) {
  if (connection->state != CONNECTION_OPEN || !backlog_bytes(connection))
    return connection->state == CONNECTION_OPEN;
  struct iovec queued = {connection->backlog + connection->backlog_start,
                         backlog_bytes(connection)};
  connection->backlog_start += write_some(connection, &queued, 1);
  if (backlog_bytes(connection))
    return false;
  drop_backlog(connection);
  update_events(connection);
  return connection->state == CONNECTION_OPEN;
}

uint64_t connection_send(struct connection *connection, const struct packet *packet,
                         const void *payload) {
  struct iovec parts[] = {{(void *)packet, sizeof *packet}, {(void *)payload, packet->bytes}};
  uint64_t position =
      connection->bytes_written + backlog_bytes(connection) + sizeof *packet + packet->bytes;
  size_t written =
      connection_flush(connection) ? write_some(connection, parts, ARRAY_LENGTH(parts)) : 0;
  if (connection->bytes_written == position || connection->state == CONNECTION_CLOSED)
    return position;
  for (size_t i = 0; i < ARRAY_LENGTH(parts); i++) {
    size_t skipped = size_min(written, parts[i].iov_len);
    written -= skipped;
    if (skipped < parts[i].iov_len &&
        !append_to_backlog(connection, (char *)parts[i].iov_base + skipped,
                           parts[i].iov_len - skipped))
      return position;
  }
  if (connection->state == CONNECTION_OPEN)
    update_events(connection);
  return position;
}

bool connection_has_sent(struct connection *connection, uint64_t position) {
  connection_flush(connection);
  return connection->bytes_written >= position;
}

bool connection_pass_descriptor(struct connection *connection, const struct packet *packet,
                                int descriptor) {
  if (!connection_flush(connection))
    return false;
  union descriptor_message control = {0};
  control.header = (struct cmsghdr){
      .cmsg_len = CMSG_LEN(sizeof descriptor), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  memcpy(CMSG_DATA(&control.header), &descriptor, sizeof descriptor);
  struct iovec part = {(void *)packet, sizeof *packet};
  struct msghdr message = {
      .msg_iov = &part, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
  /* A Unix socket takes so short a message whole or not at all. */
  if (sendmsg(connection->send_socket, &message, MSG_NOSIGNAL) < 0)
    return false;
  connection->bytes_written += sizeof *packet;
  return true;
}

/* ---- Reading ---- */

static void deliver_if_complete(struct connection *connection) {
  struct receive_buffer *complete =
      connection->incoming && receive_buffer_is_complete(connection->incoming)
          ? detach_incoming(connection)
          : NULL;
  if (complete)
    connection->owner->arrived(connection, complete);
}

/* Starts to receive the packet at `data`. Returns how many of the `bytes` there it has used. */
static size_t parse_packet(struct connection *connection, const char *data, size_t bytes) {
  struct packet packet;
  memcpy(&packet, data, sizeof packet);
  bool malformed = !connection->is_valid(connection, &packet) ||
                   (packet.kind == PACKET_MEMORY && !connection->descriptor_count);
  if (malformed || packet.kind == PACKET_DISCONNECT) {
    connection_close(connection, malformed ? PEER_LOST : PEER_LEFT);
    return bytes;
  }
  struct receive_buffer *buffer = receive_buffer_create(&packet);
  if (!buffer) {
    connection_fail_with_errno(connection, "cannot receive a packet");
    return bytes;
  }
  if (packet.kind == PACKET_MEMORY) {
    buffer->descriptor = connection->descriptors[0];
    connection->descriptors[0] = connection->descriptors[1];
    connection->descriptor_count--;
  }
  size_t received = size_min(packet.bytes, bytes - sizeof packet);
  memcpy(buffer->payload, data + sizeof packet, received);
  buffer->received = received;
  buffer->is_being_received = true;
  connection->incoming = buffer;
  if (packet.kind == PACKET_FRAME)
    connection->owner->arrived(connection, buffer);
  deliver_if_complete(connection);
  return sizeof packet + received;
}

static void save_descriptors(struct connection *connection, struct msghdr *message) {
  for (struct cmsghdr *header = CMSG_FIRSTHDR(message); header;
       header = CMSG_NXTHDR(message, header)) {
    for (size_t offset = 0; CMSG_LEN(offset) < header->cmsg_len; offset += sizeof(int)) {
      int descriptor = -1;
      memcpy(&descriptor, CMSG_DATA(header) + offset, sizeof descriptor);
      if (connection->descriptor_count < (int)ARRAY_LENGTH(connection->descriptors))
        connection->descriptors[connection->descriptor_count++] = descriptor_own(descriptor);
      else
        descriptor_close(&descriptor);
    }
  }
  if (message->msg_flags & MSG_CTRUNC) {
    errno = EMFILE;
    connection_fail_with_errno(connection, "cannot receive a peer's shared memory");
  }
}

bool connection_receive(struct connection *connection, void *destination) {
  if (connection->state != CONNECTION_OPEN)
    return false;
  struct receive_buffer *incoming = connection->incoming;
  struct iovec parts[] = {{0},
                          {connection->read_ahead + connection->bytes_ahead,
                           CONNECTION_READ_AHEAD_BYTES - connection->bytes_ahead}};
  if (incoming) {
    parts[0] =
        (struct iovec){(destination ? (char *)destination : incoming->payload) + incoming->received,
                       incoming->packet.bytes - incoming->received};
    /* Another large frame is likely to follow. Reading only its header spares its payload a copy.
     */
    parts[1].iov_len = sizeof(struct packet);
  }
  union descriptor_message control;
  struct msghdr message = {.msg_iov = parts + !incoming,
                           .msg_iovlen = ARRAY_LENGTH(parts) - !incoming,
                           .msg_control = &control,
                           .msg_controllen = sizeof control};
  ssize_t got = recvmsg(connection->watcher.socket, &message, MSG_CMSG_CLOEXEC);
  if (got < 0 && socket_would_block())
    return false;
  if (got <= 0) {
    connection_close(connection, PEER_LOST);
    return false;
  }
  size_t filled = size_min((size_t)got, parts[0].iov_len);
  connection->bytes_ahead += (size_t)got - filled;
  if (incoming) {
    incoming->received += filled;
    incoming->placed += destination ? filled : 0;
  }
  save_descriptors(connection, &message);
  deliver_if_complete(connection);

  size_t used = 0;
  while (connection->state == CONNECTION_OPEN &&
         connection->bytes_ahead - used >= sizeof(struct packet))
    used += parse_packet(connection, connection->read_ahead + used, connection->bytes_ahead - used);
  connection->bytes_ahead -= used;
  memmove(connection->read_ahead, connection->read_ahead + used, connection->bytes_ahead);
  return true;
}
