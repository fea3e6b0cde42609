#include "bootstrap/tree.h"

#include "base/numbers.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#define PARTING_TIME (400 * MILLISECOND)
/* Enough for the cards of the largest job. */
#define DISCARDED_READS 1024

static void close_tie(struct neighbour *neighbour) {
  /* To close with bytes unread would reset the connection and lose what is still on its way out. */
  char unread[4 * KIB];
  for (int i = 0;
       i < DISCARDED_READS && recv(neighbour->watcher.socket, unread, sizeof unread, 0) > 0; i++) {
  }
  watcher_close(&neighbour->watcher);
  list_remove(&neighbour->link);
  neighbour->tree->count--;
  free(neighbour->payload);
  free(neighbour->backlog);
  free(neighbour);
}

/* ---- Sending ---- */

/* A broken connection is left to the reading side, which first gets all that the other had sent. */
static void flush(struct neighbour *neighbour) {
  if (neighbour->backlog) {
    size_t bytes = neighbour->backlog_end - neighbour->backlog_start;
    ssize_t sent = send(neighbour->watcher.socket, neighbour->backlog + neighbour->backlog_start,
                        bytes, MSG_NOSIGNAL);
    if (sent >= 0 ? (size_t)sent == bytes : !socket_would_block()) {
      free(neighbour->backlog);
      neighbour->backlog = NULL;
      neighbour->backlog_start = neighbour->backlog_end = 0;
    } else if (sent > 0) {
      neighbour->backlog_start += (size_t)sent;
    }
  }
  uint32_t events =
      (neighbour->parting_deadline ? 0 : EPOLLIN) | (neighbour->backlog ? EPOLLOUT : 0);
  neighbour->lacks_memory |= !watcher_watch(&neighbour->watcher, events);
  if (neighbour->lacks_memory || !events)
    watcher_schedule(&neighbour->watcher, clock_now());
}

void neighbour_send(struct neighbour *neighbour, enum message_kind kind, const void *payload,
                    size_t bytes) {
  if (neighbour->parting_deadline)
    return;
  struct message_header header = {kind, (uint32_t)bytes};
  char *longer = realloc(neighbour->backlog, neighbour->backlog_end + sizeof header + bytes);
  if (longer) {
    memcpy(longer + neighbour->backlog_end, &header, sizeof header);
    if (bytes)
      memcpy(longer + neighbour->backlog_end + sizeof header, payload, bytes);
    neighbour->backlog = longer;
    neighbour->backlog_end += sizeof header + bytes;
  }
  neighbour->lacks_memory |= !longer;
  flush(neighbour);
}

void neighbour_close(struct neighbour *neighbour) {
  if (neighbour->parting_deadline)
    return;
  neighbour->parting_deadline = clock_now() + PARTING_TIME;
  watcher_schedule(&neighbour->watcher, neighbour->parting_deadline);
  flush(neighbour);
}

/* ---- Receiving ---- */

static void end_with(struct neighbour *neighbour, const struct error *failure) {
  neighbour->tree->fail(neighbour, failure);
  neighbour_close(neighbour);
}

static void blame(struct neighbour *neighbour, const char *deed) {
  struct error failure;
  error_describe(&failure, ecclRemoteError, "%s %s during start-up", neighbour->name.text, deed);
  end_with(neighbour, &failure);
}

static void deliver(struct neighbour *neighbour) {
  enum message_kind kind = neighbour->header.kind;
  bool is_valid = message_sanitize(kind, neighbour->payload, neighbour->hello.size);
  if (is_valid && kind == MESSAGE_NAME) {
    memcpy(&neighbour->name, neighbour->payload, sizeof neighbour->name);
    neighbour->is_named = true;
  } else if (is_valid && kind == MESSAGE_FAILURE) {
    end_with(neighbour, (const void *)neighbour->payload);
  } else if (!is_valid || !neighbour->tree->hear(neighbour, kind, neighbour->payload)) {
    blame(neighbour, "sent a malformed message");
  }
  free(neighbour->payload);
  neighbour->payload = NULL;
  neighbour->received = 0;
}

/* Reads towards `end`, which counts from the message's start; true once it is reached. */
static bool receive_up_to(struct neighbour *neighbour, size_t end, char *next) {
  if (neighbour->received == end)
    return true;
  ssize_t got = recv(neighbour->watcher.socket, next, end - neighbour->received, 0);
  if (got == 0 || (got < 0 && !socket_would_block()))
    blame(neighbour, "died or was cut off");
  neighbour->received += got > 0 ? (size_t)got : 0;
  return neighbour->received == end;
}

static void receive(struct neighbour *neighbour) {
  struct message_header *header = &neighbour->header;
  if (!neighbour->payload) {
    if (!receive_up_to(neighbour, sizeof *header, (char *)header + neighbour->received))
      return;
    if (!message_header_is_valid(header, neighbour->hello.size)) {
      blame(neighbour, "sent a malformed message");
      return;
    }
    if (!(neighbour->payload = malloc(size_max(header->bytes, 1)))) {
      neighbour->lacks_memory = true;
      return;
    }
  }
  if (receive_up_to(neighbour, sizeof *header + header->bytes,
                    neighbour->payload + (neighbour->received - sizeof *header)))
    deliver(neighbour);
}

static void serve(struct watcher *watcher) {
  struct neighbour *neighbour = CONTAINER_OF(watcher, struct neighbour, watcher);
  flush(neighbour);
  if (!neighbour->parting_deadline && !neighbour->lacks_memory)
    receive(neighbour);
  if (!neighbour->parting_deadline && neighbour->lacks_memory)
    blame(neighbour, "had a neighbour that ran out of memory");
  if (neighbour->parting_deadline && (!neighbour->backlog || neighbour->lacks_memory ||
                                      clock_now() >= neighbour->parting_deadline))
    close_tie(neighbour);
}

/* ---- The set ---- */

struct neighbour *neighbour_open(struct bootstrap_tree *tree, int socket,
                                 const struct hello *hello) {
  struct neighbour *neighbour = malloc(sizeof *neighbour);
  if (!neighbour) {
    descriptor_close(&socket);
    return NULL;
  }
  *neighbour = (struct neighbour){.tree = tree, .hello = *hello};
  snprintf(neighbour->name.text, sizeof neighbour->name.text, "rank %d", hello->rank);
  list_append(&tree->list, &neighbour->link);
  tree->count++;
  watcher_init(&neighbour->watcher, tree->loop, serve);
  neighbour->watcher.socket = socket;
  flush(neighbour);
  return neighbour;
}

void bootstrap_tree_init(struct bootstrap_tree *tree, struct event_loop *loop,
                         bool (*hear)(struct neighbour *, enum message_kind, const void *),
                         void (*fail)(struct neighbour *, const struct error *)) {
  *tree = (struct bootstrap_tree){.loop = loop, .hear = hear, .fail = fail};
  list_init(&tree->list);
}

struct neighbour *bootstrap_tree_find(struct bootstrap_tree *tree, const struct hello *hello) {
  LIST_FOR_EACH(struct neighbour, neighbour, &tree->list, link) {
    if (neighbour->hello.serial == hello->serial)
      return neighbour;
  }
  return NULL;
}

void bootstrap_tree_send_to_children(struct bootstrap_tree *tree, enum message_kind kind,
                                     const void *payload, size_t bytes) {
  LIST_FOR_EACH(struct neighbour, neighbour, &tree->list, link) {
    if (neighbour->is_child)
      neighbour_send(neighbour, kind, payload, bytes);
  }
}

void bootstrap_tree_finish(struct bootstrap_tree *tree, const struct error *failure) {
  LIST_FOR_EACH(struct neighbour, neighbour, &tree->list, link) {
    if (failure)
      neighbour_send(neighbour, MESSAGE_FAILURE, failure, sizeof *failure);
    neighbour_close(neighbour);
  }
}

void bootstrap_tree_close(struct bootstrap_tree *tree) {
  for (struct neighbour *neighbour; (neighbour = LIST_POP(&tree->list, struct neighbour, link));)
    close_tie(neighbour);
}
