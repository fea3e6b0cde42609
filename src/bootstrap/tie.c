#include "bootstrap/tie.h"

#include "base/numbers.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#define PARTING_TIME (400 * MILLISECOND)
/* Enough for the cards of the largest job. */
#define DISCARDED_READS 1024

static void close_tie(struct tie *tie) {
  /* To close with bytes unread would reset the connection and lose what is still on its way out. */
  char unread[4 * KIB];
  for (int i = 0; i < DISCARDED_READS && recv(tie->trigger.socket, unread, sizeof unread, 0) > 0;
       i++) {
  }
  trigger_drop(&tie->trigger);
  list_remove(&tie->link);
  tie->ties->count--;
  free(tie->payload);
  free(tie->backlog);
  free(tie);
}

/* ---- Sending ---- */

/* A broken connection is left to the reading side, which first gets all that the other had sent. */
static void flush(struct tie *tie) {
  if (tie->backlog) {
    size_t bytes = tie->backlog_end - tie->backlog_start;
    ssize_t sent =
        send(tie->trigger.socket, tie->backlog + tie->backlog_start, bytes, MSG_NOSIGNAL);
    if (sent >= 0 ? (size_t)sent == bytes : !socket_would_block()) {
      free(tie->backlog);
      tie->backlog = NULL;
      tie->backlog_start = tie->backlog_end = 0;
    } else if (sent > 0) {
      tie->backlog_start += (size_t)sent;
    }
  }
  uint32_t events = (tie->parting_deadline ? 0 : EPOLLIN) | (tie->backlog ? EPOLLOUT : 0);
  tie->lacks_memory |= !trigger_watch(&tie->trigger, events);
  if (tie->lacks_memory || !events)
    trigger_schedule(&tie->trigger, clock_now());
}

void tie_send(struct tie *tie, enum message_kind kind, const void *payload, size_t bytes) {
  if (tie->parting_deadline)
    return;
  struct message_header header = {kind, (uint32_t)bytes};
  char *longer = realloc(tie->backlog, tie->backlog_end + sizeof header + bytes);
  if (longer) {
    memcpy(longer + tie->backlog_end, &header, sizeof header);
    if (bytes)
      memcpy(longer + tie->backlog_end + sizeof header, payload, bytes);
    tie->backlog = longer;
    tie->backlog_end += sizeof header + bytes;
  }
  tie->lacks_memory |= !longer;
  flush(tie);
}

void tie_part(struct tie *tie) {
  if (tie->parting_deadline)
    return;
  tie->parting_deadline = clock_now() + PARTING_TIME;
  trigger_schedule(&tie->trigger, tie->parting_deadline);
  flush(tie);
}

/* ---- Receiving ---- */

static void end_with(struct tie *tie, const struct error *failure) {
  tie->ties->fail(tie, failure);
  tie_part(tie);
}

static void blame(struct tie *tie, const char *deed) {
  struct error failure;
  error_describe(&failure, ecclRemoteError, "%s %s during start-up", tie->name.text, deed);
  end_with(tie, &failure);
}

static void deliver(struct tie *tie) {
  enum message_kind kind = tie->header.kind;
  bool is_valid = message_sanitize(kind, tie->payload, tie->hello.size);
  if (is_valid && kind == MESSAGE_NAME) {
    memcpy(&tie->name, tie->payload, sizeof tie->name);
    tie->is_named = true;
  } else if (is_valid && kind == MESSAGE_FAILURE) {
    end_with(tie, (const void *)tie->payload);
  } else if (!is_valid || !tie->ties->hear(tie, kind, tie->payload)) {
    blame(tie, "sent a malformed message");
  }
  free(tie->payload);
  tie->payload = NULL;
  tie->received = 0;
}

/* Reads towards `end`, which counts from the message's start; true once it is reached. */
static bool receive_up_to(struct tie *tie, size_t end, char *next) {
  if (tie->received == end)
    return true;
  ssize_t got = recv(tie->trigger.socket, next, end - tie->received, 0);
  if (got == 0 || (got < 0 && !socket_would_block()))
    blame(tie, "died or was cut off");
  tie->received += got > 0 ? (size_t)got : 0;
  return tie->received == end;
}

static void receive(struct tie *tie) {
  struct message_header *header = &tie->header;
  if (!tie->payload) {
    if (!receive_up_to(tie, sizeof *header, (char *)header + tie->received))
      return;
    if (!message_header_is_valid(header, tie->hello.size)) {
      blame(tie, "sent a malformed message");
      return;
    }
    if (!(tie->payload = malloc(size_max(header->bytes, 1)))) {
      tie->lacks_memory = true;
      return;
    }
  }
  if (receive_up_to(tie, sizeof *header + header->bytes,
                    tie->payload + (tie->received - sizeof *header)))
    deliver(tie);
}

static void serve(struct trigger *trigger) {
  struct tie *tie = CONTAINER_OF(trigger, struct tie, trigger);
  flush(tie);
  if (!tie->parting_deadline && !tie->lacks_memory)
    receive(tie);
  if (!tie->parting_deadline && tie->lacks_memory)
    blame(tie, "had a neighbour that ran out of memory");
  if (tie->parting_deadline &&
      (!tie->backlog || tie->lacks_memory || clock_now() >= tie->parting_deadline))
    close_tie(tie);
}

/* ---- The set ---- */

struct tie *tie_open(struct ties *ties, int socket, const struct hello *hello) {
  struct tie *tie = malloc(sizeof *tie);
  if (!tie) {
    descriptor_close(&socket);
    return NULL;
  }
  *tie = (struct tie){.ties = ties, .hello = *hello};
  snprintf(tie->name.text, sizeof tie->name.text, "rank %d", hello->rank);
  list_append(&ties->list, &tie->link);
  ties->count++;
  trigger_init(&tie->trigger, ties->reactor, serve);
  tie->trigger.socket = socket;
  flush(tie);
  return tie;
}

void ties_init(struct ties *ties, struct reactor *reactor,
               bool (*hear)(struct tie *, enum message_kind, const void *),
               void (*fail)(struct tie *, const struct error *)) {
  *ties = (struct ties){.reactor = reactor, .hear = hear, .fail = fail};
  list_init(&ties->list);
}

struct tie *ties_find(struct ties *ties, const struct hello *hello) {
  LIST_FOR_EACH(struct tie, tie, &ties->list, link) {
    if (tie->hello.serial == hello->serial)
      return tie;
  }
  return NULL;
}

void ties_send_to_children(struct ties *ties, enum message_kind kind, const void *payload,
                           size_t bytes) {
  LIST_FOR_EACH(struct tie, tie, &ties->list, link) {
    if (tie->is_child)
      tie_send(tie, kind, payload, bytes);
  }
}

void ties_part(struct ties *ties, const struct error *failure) {
  LIST_FOR_EACH(struct tie, tie, &ties->list, link) {
    if (failure)
      tie_send(tie, MESSAGE_FAILURE, failure, sizeof *failure);
    tie_part(tie);
  }
}

void ties_close(struct ties *ties) {
  for (struct tie *tie; (tie = LIST_POP(&ties->list, struct tie, link));)
    close_tie(tie);
}
