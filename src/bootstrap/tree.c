#include "bootstrap/tree.h"

#include <stdio.h>
#include <stdlib.h>

#define CLOSE_TIMEOUT (400 * MILLISECOND)
#define CLOSE_POLL_INTERVAL MILLISECOND
/* Enough to read the PEER_INFOS of the largest job. */
#define DRAIN_READS 1024

#define FOR_EACH_NEIGHBOUR(item, tree)                                                             \
  LIST_FOR_EACH(struct neighbour, item, &(tree)->neighbours, connection.link)

static struct neighbour *neighbour_of(const struct connection *connection) {
  return CONTAINER_OF(connection, struct neighbour, connection);
}

/* ---- Sending ---- */

void neighbour_send(struct neighbour *neighbour, enum message_kind kind, const void *payload) {
  struct packet packet = {.kind = PACKET_BOOTSTRAP,
                          .header = {{kind}},
                          .bytes = (uint32_t)message_bytes(kind, neighbour->hello.size)};
  if (!neighbour->close_deadline)
    connection_send(&neighbour->connection, &packet, payload);
}

void bootstrap_tree_send_to_children(struct bootstrap_tree *tree, enum message_kind kind,
                                     const void *payload) {
  FOR_EACH_NEIGHBOUR(neighbour, tree) {
    if (neighbour->is_child)
      neighbour_send(neighbour, kind, payload);
  }
}

/* ---- Closing ---- */

void neighbour_close(struct neighbour *neighbour) {
  if (neighbour->close_deadline)
    return;
  neighbour->close_deadline = clock_now() + CLOSE_TIMEOUT;
  watcher_schedule(&neighbour->tree->reaper, clock_now());
}

static void finish_neighbour(struct neighbour *neighbour) {
  if (neighbour->tree->failure.result)
    neighbour_send(neighbour, MESSAGE_FAILURE, &neighbour->tree->failure);
  neighbour_close(neighbour);
}

bool bootstrap_tree_finish(struct bootstrap_tree *tree, const struct error *failure) {
  if (tree->is_finished)
    return false;
  tree->is_finished = true;
  if (failure)
    tree->failure = *failure;
  FOR_EACH_NEIGHBOUR(neighbour, tree) {
    finish_neighbour(neighbour);
  }
  return true;
}

static void fail_neighbour(struct neighbour *neighbour, const struct error *failure) {
  if (!neighbour->close_deadline)
    neighbour->tree->events->neighbour_failed(neighbour, failure);
  neighbour_close(neighbour);
}

static void blame_neighbour(struct neighbour *neighbour, const char *what_happened) {
  struct error failure;
  error_describe(&failure, ecclRemoteError, "%s %s during start-up", neighbour->name.text,
                 what_happened);
  fail_neighbour(neighbour, &failure);
}

static void free_neighbour(struct neighbour *neighbour) {
  /* Closing a socket with unread bytes resets it, which discards what it has not yet sent. */
  for (int i = 0; i < DRAIN_READS && connection_receive(&neighbour->connection); i++) {
  }
  connection_close(&neighbour->connection, PEER_LEFT);
  list_remove(&neighbour->connection.link);
  neighbour->tree->neighbour_count--;
  free(neighbour);
}

static void reap(struct watcher *reaper) {
  struct bootstrap_tree *tree = CONTAINER_OF(reaper, struct bootstrap_tree, reaper);
  FOR_EACH_NEIGHBOUR(neighbour, tree) {
    if (!neighbour->close_deadline)
      continue;
    if (!connection_is_backed_up(&neighbour->connection) ||
        clock_now() >= neighbour->close_deadline)
      free_neighbour(neighbour);
    else if (reaper->due == NEVER)
      watcher_schedule(reaper, clock_now() + CLOSE_POLL_INTERVAL);
  }
}

/* ---- Callbacks of the connections ---- */

static bool is_valid_packet(struct connection *connection, const struct packet *packet) {
  struct neighbour *neighbour = neighbour_of(connection);
  uint64_t kind = packet->header.words[0];
  bool is_valid = packet->kind == PACKET_BOOTSTRAP && kind < MESSAGE_KINDS &&
                  packet->bytes == message_bytes((enum message_kind)kind, neighbour->hello.size);
  if (!is_valid)
    blame_neighbour(neighbour, "sent a malformed message");
  return is_valid;
}

static bool handle_message(struct neighbour *neighbour, enum message_kind kind, void *payload) {
  if (!message_sanitize(kind, payload, neighbour->hello.size))
    return false;
  if (kind == MESSAGE_NAME) {
    neighbour->name = *(const struct rank_name *)payload;
    neighbour->has_sent_name = true;
  } else if (kind == MESSAGE_FAILURE) {
    fail_neighbour(neighbour, payload);
  } else {
    return neighbour->tree->events->received(neighbour, kind, payload);
  }
  return true;
}

static void on_arrived(struct connection *connection, struct receive_buffer *buffer) {
  struct neighbour *neighbour = neighbour_of(connection);
  enum message_kind kind = (enum message_kind)buffer->packet.header.words[0];
  if (!neighbour->close_deadline && !handle_message(neighbour, kind, buffer->payload))
    blame_neighbour(neighbour, "sent a malformed message");
  receive_buffer_free(buffer);
}

static void on_closed(struct connection *connection, enum peer_status status) {
  if (status == PEER_LOST || status == PEER_HOST_LOST)
    blame_neighbour(neighbour_of(connection), "died or was cut off");
}

static void on_broken(const struct connection *connection, const struct error *error) {
  struct neighbour *neighbour = neighbour_of(connection);
  if (!neighbour->close_deadline)
    neighbour->tree->events->failed(neighbour->tree, error);
}

/* ---- Adding neighbours ---- */

void bootstrap_tree_fail_with_errno(struct bootstrap_tree *tree, const char *action) {
  struct error error;
  error_describe_system(&error, "%s", action);
  tree->events->failed(tree, &error);
}

struct neighbour *bootstrap_tree_add(struct bootstrap_tree *tree, struct session session,
                                     const struct hello *hello) {
  static const struct connection_owner owner = {NULL, on_arrived, on_closed, on_broken, NULL};
  struct neighbour *neighbour = calloc(1, sizeof *neighbour);
  if (!neighbour) {
    session_close(&session);
    bootstrap_tree_fail_with_errno(tree, "cannot allocate a connection");
    return NULL;
  }
  neighbour->tree = tree;
  neighbour->hello = *hello;
  snprintf(neighbour->name.text, sizeof neighbour->name.text, "rank %d", hello->rank);
  list_append(&tree->neighbours, &neighbour->connection.link);
  tree->neighbour_count++;
  connection_init(&neighbour->connection, &tree->loop, &owner, is_valid_packet);
  connection_watch_host(&neighbour->connection, tree->host_timeout_ms);
  connection_open(&neighbour->connection, session);
  if (*tree->name.text)
    neighbour_send(neighbour, MESSAGE_NAME, &tree->name);
  if (tree->is_finished)
    finish_neighbour(neighbour);
  return neighbour;
}

struct neighbour *bootstrap_tree_accept(struct bootstrap_tree *tree, struct session session,
                                        const struct hello *hello) {
  /* A connector tries several addresses at once, and more than one may lead here. */
  FOR_EACH_NEIGHBOUR(neighbour, tree) {
    if (neighbour->hello.serial == hello->serial) {
      session_close(&session);
      return NULL;
    }
  }
  listener_reply(session, HELLO_ACCEPTED);
  return bootstrap_tree_add(tree, session, hello);
}

void bootstrap_tree_accept_failed(struct listener *listener) {
  bootstrap_tree_fail_with_errno(CONTAINER_OF(listener, struct bootstrap_tree, listener),
                                 "cannot accept a rank's connection");
}

ecclResult_t bootstrap_tree_listen(struct bootstrap_tree *tree, int listen_socket,
                                   const struct unique_id *id, const struct listener_events *events,
                                   struct error *error) {
  TRY(listener_open(&tree->listener, &tree->loop, listen_socket, &tree->key, events, error));
  tree->listener.needs_same_user = id->needs_same_user;
  tree->listener.job_tag = id_job_tag(id);
  return ecclSuccess;
}

ecclResult_t bootstrap_tree_open(struct bootstrap_tree *tree,
                                 const struct bootstrap_tree_events *events,
                                 const struct unique_id *id, const struct settings *settings,
                                 struct error *error) {
  tree->key = key_make(id->secret, settings->token);
  tree->host_timeout_ms = settings->host_timeout_ms;
  tree->events = events;
  list_init(&tree->neighbours);
  watcher_init(&tree->reaper, &tree->loop, reap);
  return event_loop_open(&tree->loop, error);
}

void bootstrap_tree_close(struct bootstrap_tree *tree) {
  listener_close(&tree->listener);
  FOR_EACH_NEIGHBOUR(neighbour, tree) {
    neighbour_close(neighbour);
    free_neighbour(neighbour);
  }
  event_loop_close(&tree->loop);
}
