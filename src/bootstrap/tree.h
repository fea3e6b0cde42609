/* What the root and a client have in common: an event loop, a listener for children, and
 * connections to their neighbours in the bootstrap's tree. Called by bootstrap/root_server.c and
 * client.c; a tree belongs to the thread that runs its loop.
 *
 * Sending never blocks, so a stalled neighbour cannot delay the report of another's death. */
#ifndef ECCL_BOOTSTRAP_TREE_H
#define ECCL_BOOTSTRAP_TREE_H

#include "bootstrap/id.h"
#include "bootstrap/protocol.h"
#include "net/connection.h"
#include "net/listener.h"

struct neighbour {
  struct connection connection;
  struct bootstrap_tree *tree;
  struct hello hello; /* that opened the connection, whichever side sent it */
  struct rank_name name;
  bool has_sent_name, has_joined, is_child;
  int64_t close_deadline; /* 0 until neighbour_close */
};

struct bootstrap_tree_events {
  /* Gets a sanitized message other than NAME and FAILURE. Returns whether it was expected. */
  bool (*received)(struct neighbour *neighbour, enum message_kind kind, const void *payload);
  /* The neighbour has reported a failure, broken the protocol or died. It is closed afterwards. */
  void (*neighbour_failed)(struct neighbour *neighbour, const struct error *failure);
  /* This process has run out of a resource. Must finish the tree. May come from inside a send. */
  void (*failed)(struct bootstrap_tree *tree, const struct error *error);
};

struct bootstrap_tree {
  struct event_loop loop;
  const struct bootstrap_tree_events *events;
  struct key key;
  int host_timeout_ms;
  struct listener listener;
  struct rank_name name; /* sent to each new neighbour, unless it is empty */
  struct list neighbours;
  int neighbour_count;
  bool is_finished;
  struct error failure;  /* that it finished with, if any */
  struct watcher reaper; /* frees closed neighbours, outside the callbacks of their connections */
};

/* Takes a tree that is all zeros. bootstrap_tree_close is allowed even if this fails. */
ecclResult_t bootstrap_tree_open(struct bootstrap_tree *tree,
                                 const struct bootstrap_tree_events *events,
                                 const struct unique_id *id, const struct settings *settings,
                                 struct error *error);
void bootstrap_tree_close(struct bootstrap_tree *tree);

/* Takes over `listen_socket`, even when it fails. `events` should use the next two functions. */
ecclResult_t bootstrap_tree_listen(struct bootstrap_tree *tree, int listen_socket,
                                   const struct unique_id *id, const struct listener_events *events,
                                   struct error *error);
/* Accepts a hello and takes over its session. Returns NULL if the sender is a neighbour already, or
 * if memory has run out. */
struct neighbour *bootstrap_tree_accept(struct bootstrap_tree *tree, struct session session,
                                        const struct hello *hello);
void bootstrap_tree_accept_failed(struct listener *listener);
/* Takes over a session whose hello has been accepted. Returns NULL if memory has run out. */
struct neighbour *bootstrap_tree_add(struct bootstrap_tree *tree, struct session session,
                                     const struct hello *hello);

void bootstrap_tree_send_to_children(struct bootstrap_tree *tree, enum message_kind kind,
                                     const void *payload);
/* Sends `failure`, unless it is NULL, to all neighbours, and closes them. Neighbours that are added
 * later are treated alike. Returns false, and does nothing, if the tree has finished before. */
bool bootstrap_tree_finish(struct bootstrap_tree *tree, const struct error *failure);
/* Calls `failed` with an error that is made of `action` and errno. */
void bootstrap_tree_fail_with_errno(struct bootstrap_tree *tree, const char *action);

/* The kind determines the size of the payload. */
void neighbour_send(struct neighbour *neighbour, enum message_kind kind, const void *payload);
/* Ends all callbacks for the neighbour. It is freed once its queued messages have been sent, or
 * after a short time. */
void neighbour_close(struct neighbour *neighbour);

#endif
