#include "net/connection.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

/* Bounds the time that one busy link holds the lock. */
#define READS_PER_EVENT 16

union descriptor_message {
  struct cmsghdr header;
  char space[CMSG_SPACE(sizeof(int))];
};

/* ---- Opening and closing ---- */

static size_t backlog_bytes(const struct link *link) {
  return link->backlog_end - link->backlog_start;
}

static void drop_backlog(struct link *link) {
  free(link->backlog);
  link->backlog = NULL;
  link->backlog_start = link->backlog_end = link->backlog_capacity = 0;
}

/* A link to this same process is readable whenever it has a backlog, so it needs no EPOLLOUT. */
static void watch(struct link *link) {
  bool awaits_room = backlog_bytes(link) && link->send_socket == link->watcher.socket;
  if (!poller_watch(&link->watcher, link->kind == LINK_TCP ? POLLER_DATA : POLLER_CONTROL,
                    EPOLLIN | (awaits_room ? EPOLLOUT : 0)))
    link_break(link, "cannot watch a connection");
}

static void serve(struct watcher *watcher) {
  struct link *link = CONTAINER_OF(watcher, struct link, watcher);
  for (int i = 0; i < READS_PER_EVENT && link_receive(link, NULL); i++) {
  }
  link_is_clear(link);
}

void link_open(struct link *link) {
  link->state = LINK_OPEN;
  link->watcher.ready = serve;
  if (link->send_socket < 0)
    link->send_socket = link->watcher.socket;
  socket_peer_address(link->watcher.socket, &link->peer_address);
  watch(link);
  if (link->state == LINK_OPEN)
    link->owner->opened(link);
  link_is_clear(link);
}

/* Returns the delivery if it has yet to be handed on. */
static struct delivery *stop_filling(struct link *link) {
  struct delivery *delivery = link->filling;
  link->filling = NULL;
  delivery->filling = false;
  if (delivery->packet.kind != PACKET_FRAME)
    return delivery;
  if (delivery->abandoned)
    delivery_free(delivery);
  return NULL;
}

void link_close(struct link *link, enum absence absence) {
  if (link->state == LINK_CLOSED)
    return;
  link->state = LINK_CLOSED;
  if (link->send_socket != link->watcher.socket)
    descriptor_close(&link->send_socket);
  link->send_socket = -1;
  poller_drop(&link->watcher);
  drop_backlog(link);
  while (link->descriptor_count)
    descriptor_close(&link->descriptors[--link->descriptor_count]);
  struct delivery *unfinished = link->filling ? stop_filling(link) : NULL;
  if (unfinished)
    delivery_free(unfinished);
  link->owner->closed(link, absence);
}

void link_fail(struct link *link, const struct error *error) {
  link_close(link, ABSENCE_DROPPED);
  link->owner->broken(link, error);
}

void link_break(struct link *link, const char *action) {
  struct error error;
  error_describe_system(&error, "%s", action);
  link_fail(link, &error);
}

/* ---- Writing ---- */

/* Other errors than a full socket are left to the reading side, which sees the connection end only
 * after all that the peer had sent. */
static size_t write_some(struct link *link, struct iovec *parts, size_t count) {
  struct msghdr message = {.msg_iov = parts, .msg_iovlen = count};
  ssize_t written = sendmsg(link->send_socket, &message, MSG_NOSIGNAL);
  if (written <= 0)
    return 0;
  link->bytes_written += (size_t)written;
  return (size_t)written;
}

static bool queue(struct link *link, const char *data, size_t bytes) {
  if (link->backlog_end + bytes > link->backlog_capacity) {
    size_t capacity = 2 * backlog_bytes(link) + bytes;
    char *larger = malloc(capacity);
    if (!larger) {
      link_break(link, "cannot queue a packet");
      return false;
    }
    size_t kept = backlog_bytes(link);
    if (kept)
      memcpy(larger, link->backlog + link->backlog_start, kept);
    drop_backlog(link);
    link->backlog = larger;
    link->backlog_end = kept;
    link->backlog_capacity = capacity;
  }
  memcpy(link->backlog + link->backlog_end, data, bytes);
  link->backlog_end += bytes;
  return true;
}

bool link_is_clear(struct link *link) {
  if (link->state != LINK_OPEN || !backlog_bytes(link))
    return link->state == LINK_OPEN;
  struct iovec queued = {link->backlog + link->backlog_start, backlog_bytes(link)};
  link->backlog_start += write_some(link, &queued, 1);
  if (backlog_bytes(link))
    return false;
  drop_backlog(link);
  watch(link);
  return link->state == LINK_OPEN;
}

uint64_t link_post(struct link *link, const struct packet *packet, const void *payload) {
  struct iovec parts[] = {{(void *)packet, sizeof *packet}, {(void *)payload, packet->bytes}};
  uint64_t mark = link->bytes_written + backlog_bytes(link) + sizeof *packet + packet->bytes;
  size_t written = link_is_clear(link) ? write_some(link, parts, ARRAY_LENGTH(parts)) : 0;
  if (link->bytes_written == mark || link->state == LINK_CLOSED)
    return mark;
  for (size_t i = 0; i < ARRAY_LENGTH(parts); i++) {
    size_t skipped = size_min(written, parts[i].iov_len);
    written -= skipped;
    if (skipped < parts[i].iov_len &&
        !queue(link, (char *)parts[i].iov_base + skipped, parts[i].iov_len - skipped))
      return mark;
  }
  if (link->state == LINK_OPEN)
    watch(link);
  return mark;
}

bool link_passed(struct link *link, uint64_t mark) {
  link_is_clear(link);
  return link->bytes_written >= mark;
}

bool link_pass_descriptor(struct link *link, const struct packet *packet, int descriptor) {
  if (!link_is_clear(link))
    return false;
  union descriptor_message control = {0};
  control.header = (struct cmsghdr){
      .cmsg_len = CMSG_LEN(sizeof descriptor), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  memcpy(CMSG_DATA(&control.header), &descriptor, sizeof descriptor);
  struct iovec part = {(void *)packet, sizeof *packet};
  struct msghdr message = {
      .msg_iov = &part, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
  /* A Unix socket takes so short a message whole or not at all. */
  if (sendmsg(link->send_socket, &message, MSG_NOSIGNAL) < 0)
    return false;
  link->bytes_written += sizeof *packet;
  return true;
}

/* ---- Reading ---- */

static void finish_if_whole(struct link *link) {
  struct delivery *whole =
      link->filling && delivery_is_whole(link->filling) ? stop_filling(link) : NULL;
  if (whole)
    link->owner->arrived(link, whole);
}

/* Starts on the packet at `data`, and returns how many of the `bytes` there it used. */
static size_t take_packet(struct link *link, const char *data, size_t bytes) {
  struct packet packet;
  memcpy(&packet, data, sizeof packet);
  bool malformed = packet.kind >= PACKET_KINDS || packet.lane >= LANES ||
                   packet.bytes > FRAME_MAX_BYTES ||
                   (packet.kind == PACKET_MEMORY && !link->descriptor_count);
  if (malformed || packet.kind == PACKET_GOODBYE) {
    link_close(link, malformed ? ABSENCE_LOST : ABSENCE_LEFT);
    return bytes;
  }
  struct delivery *delivery = delivery_create(&packet);
  if (!delivery) {
    link_break(link, "cannot receive a packet");
    return bytes;
  }
  if (packet.kind == PACKET_MEMORY) {
    delivery->descriptor = link->descriptors[0];
    link->descriptors[0] = link->descriptors[1];
    link->descriptor_count--;
  }
  size_t received = size_min(packet.bytes, bytes - sizeof packet);
  memcpy(delivery->payload, data + sizeof packet, received);
  delivery->received = received;
  delivery->filling = true;
  link->filling = delivery;
  if (packet.kind == PACKET_FRAME)
    link->owner->arrived(link, delivery);
  finish_if_whole(link);
  return sizeof packet + received;
}

static void keep_descriptor(struct link *link, struct msghdr *message) {
  for (struct cmsghdr *header = CMSG_FIRSTHDR(message); header;
       header = CMSG_NXTHDR(message, header)) {
    for (size_t offset = 0; CMSG_LEN(offset) < header->cmsg_len; offset += sizeof(int)) {
      int descriptor = -1;
      memcpy(&descriptor, CMSG_DATA(header) + offset, sizeof descriptor);
      if (link->descriptor_count < (int)ARRAY_LENGTH(link->descriptors))
        link->descriptors[link->descriptor_count++] = descriptor_own(descriptor);
      else
        descriptor_close(&descriptor);
    }
  }
  if (message->msg_flags & MSG_CTRUNC) {
    errno = EMFILE;
    link_break(link, "cannot receive a peer's shared memory");
  }
}

bool link_receive(struct link *link, void *place) {
  if (link->state != LINK_OPEN)
    return false;
  struct delivery *filling = link->filling;
  struct iovec parts[] = {
      {0}, {link->read_ahead + link->bytes_ahead, LINK_READ_AHEAD_BYTES - link->bytes_ahead}};
  if (filling) {
    parts[0] = (struct iovec){(place ? (char *)place : filling->payload) + filling->received,
                              filling->packet.bytes - filling->received};
    /* A large frame is likely to be followed by another, which should not be read ahead either. */
    parts[1].iov_len = sizeof(struct packet);
  }
  union descriptor_message control;
  struct msghdr message = {.msg_iov = parts + !filling,
                           .msg_iovlen = ARRAY_LENGTH(parts) - !filling,
                           .msg_control = &control,
                           .msg_controllen = sizeof control};
  ssize_t got = recvmsg(link->watcher.socket, &message, MSG_CMSG_CLOEXEC);
  if (got < 0 && socket_would_block())
    return false;
  if (got <= 0) {
    link_close(link, ABSENCE_LOST);
    return false;
  }
  size_t filled = size_min((size_t)got, parts[0].iov_len);
  link->bytes_ahead += (size_t)got - filled;
  if (filling) {
    filling->received += filled;
    filling->placed += place ? filled : 0;
  }
  keep_descriptor(link, &message);
  finish_if_whole(link);

  size_t used = 0;
  while (link->state == LINK_OPEN && link->bytes_ahead - used >= sizeof(struct packet))
    used += take_packet(link, link->read_ahead + used, link->bytes_ahead - used);
  link->bytes_ahead -= used;
  memmove(link->read_ahead, link->read_ahead + used, link->bytes_ahead);
  return true;
}
