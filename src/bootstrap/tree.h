/* A tie is a welcomed connection that carries the messages of bootstrap/protocol.h. Sending never
 * blocks, so a neighbour that stalls does not hold up the news of one that died. */
#ifndef ECCL_BOOTSTRAP_TREE_H
#define ECCL_BOOTSTRAP_TREE_H

#include "bootstrap/protocol.h"
#include "net/event_loop.h"

struct neighbour;

/* All of one owner's. Starts with bootstrap_tree_init. */
struct bootstrap_tree {
  struct list list;
  int count;
  struct event_loop *loop;
  /* Gets a sanitized message, and returns whether it was in order. */
  bool (*hear)(struct neighbour *neighbour, enum message_kind kind, const void *payload);
  /* The tie has ended or brought a failure, and will be gone afterwards. */
  void (*fail)(struct neighbour *neighbour, const struct error *failure);
};

struct neighbour {
  struct list link;
  struct bootstrap_tree *tree;
  struct watcher watcher;
  struct hello hello;    /* whichever side sent it */
  struct rank_name name; /* of the other side */
  bool is_named;         /* by the other side itself */
  bool has_joined, is_child;

  struct message_header header;
  char *payload;
  size_t received; /* of both */

  char *backlog;
  size_t backlog_start, backlog_end;
  bool lacks_memory;
  int64_t parting_deadline; /* 0 until it parts */
};

void bootstrap_tree_init(struct bootstrap_tree *tree, struct event_loop *loop,
                         bool (*hear)(struct neighbour *, enum message_kind, const void *),
                         void (*fail)(struct neighbour *, const struct error *));
/* The one that a greeting of the same attempt to join has made, or NULL. */
struct neighbour *bootstrap_tree_find(struct bootstrap_tree *tree, const struct hello *hello);
void bootstrap_tree_send_to_children(struct bootstrap_tree *tree, enum message_kind kind,
                                     const void *payload, size_t bytes);
/* Parts from all, after telling them of `failure` unless that is NULL. */
void bootstrap_tree_finish(struct bootstrap_tree *tree, const struct error *failure);
void bootstrap_tree_close(struct bootstrap_tree *tree);

/* Takes over the socket. NULL if memory ran out. */
struct neighbour *neighbour_open(struct bootstrap_tree *tree, int socket,
                                 const struct hello *hello);
void neighbour_send(struct neighbour *neighbour, enum message_kind kind, const void *payload,
                    size_t bytes);
/* Stops hearing. The tie frees itself later, once it has sent everything or has had time to. */
void neighbour_close(struct neighbour *neighbour);

#endif
