/* A tie is a welcomed connection that carries the messages of bootstrap/protocol.h. Sending never
 * blocks, so a neighbour that stalls does not hold up the news of one that died. */
#ifndef ECCL_BOOTSTRAP_TIE_H
#define ECCL_BOOTSTRAP_TIE_H

#include "bootstrap/protocol.h"
#include "net/reactor.h"

struct tie;

/* All of one owner's. Starts with ties_init. */
struct ties {
  struct list list;
  int count;
  struct reactor *reactor;
  /* Gets a sanitized message, and returns whether it was in order. */
  bool (*hear)(struct tie *tie, enum message_kind kind, const void *payload);
  /* The tie has ended or brought a failure, and will be gone afterwards. */
  void (*fail)(struct tie *tie, const struct error *failure);
};

struct tie {
  struct list link;
  struct ties *ties;
  struct trigger trigger;
  struct hello hello; /* whichever side sent it */
  struct name name;   /* of the other side */
  bool is_named;      /* by the other side itself */
  bool has_joined, is_child;

  struct message_header header;
  char *payload;
  size_t received; /* of both */

  char *backlog;
  size_t backlog_start, backlog_end;
  bool lacks_memory;
  int64_t parting_deadline; /* 0 until it parts */
};

void ties_init(struct ties *ties, struct reactor *reactor,
               bool (*hear)(struct tie *, enum message_kind, const void *),
               void (*fail)(struct tie *, const struct error *));
/* The one that a greeting of the same attempt to join has made, or NULL. */
struct tie *ties_find(struct ties *ties, const struct hello *hello);
void ties_send_to_children(struct ties *ties, enum message_kind kind, const void *payload,
                           size_t bytes);
/* Parts from all, after telling them of `failure` unless that is NULL. */
void ties_part(struct ties *ties, const struct error *failure);
void ties_close(struct ties *ties);

/* Takes over the socket. NULL if memory ran out. */
struct tie *tie_open(struct ties *ties, int socket, const struct hello *hello);
void tie_send(struct tie *tie, enum message_kind kind, const void *payload, size_t bytes);
/* Stops hearing. The tie frees itself later, once it has sent everything or has had time to. */
void tie_part(struct tie *tie);

#endif
