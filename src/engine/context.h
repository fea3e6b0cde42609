/* A context is a communicator as the engine knows it. A family is a communicator together with its
 * pairs: they share a mailbox and their messages. Ranks in texts are those of the family. Called
 * with the library lock. */
#ifndef ECCL_ENGINE_CONTEXT_H
#define ECCL_ENGINE_CONTEXT_H

#include "base/wait.h"
#include "engine/executor.h"
#include "engine/post.h"
#include "transport/mailbox.h"

#define CONTEXT_NAME_SIZE 64

struct context {
  struct family *family;
  int rank, size;
  bool is_pair;
  int members[2]; /* of a pair, as ranks of the family */
  int pending;    /* requests */

  int timeout_ms;
  struct idle_function idle;
  struct executor executor;

  struct error error;         /* the first; it sticks */
  ecclResult_t peers_result;  /* what that error is to the other ranks */
  size_t error_prefix_length; /* of the communicator's name, which peers know themselves */
};

struct family {
  struct mailbox mailbox;
  struct context parent;
  struct context **pairs; /* by peer, made on first use */
  struct post_office post;
  char name[CONTEXT_NAME_SIZE];
  int pending, running; /* requests and tasks, of the pairs too */
  int references;
  bool closing, closed;

  /* See engine/failure.h. */
  struct error ending; /* why no pair can be used any more */
  struct task mourning;
  int first_lost;
  int64_t lost_at;
};

/* Makes a family that has a card but no peers yet. */
ecclResult_t family_open(const struct settings *settings, struct family **family,
                         struct error *error);
ecclResult_t family_bind(struct family *family, int rank, int size, const struct card *cards,
                         struct error *error);
/* Call it once every rank is bound. */
void family_launch(struct family *family);
/* Waits for the requests, leaves the peers and drops the reference of family_open. */
void family_close(struct family *family);

/* References keep only the memory, for threads that were inside a call when it was closed. */
static inline struct family *family_hold(struct family *family) {
  family->references++;
  return family;
}

void family_drop(struct family *family);

/* NULL if memory ran out. */
struct context *family_pair(struct family *family, int peer);

/* Waits for the context's requests, and for a parent those of its pairs too. */
void context_flush(struct context *context);

static inline int context_family_rank(const struct context *context, int rank) {
  return context->is_pair ? context->members[rank] : rank;
}

static inline enum lane context_lane(const struct context *context) {
  return context->is_pair ? LANE_PAIR : LANE_COLLECTIVE;
}

/* -1 if that rank of the family is no member. */
static inline int context_own_rank(const struct context *context, int family_rank) {
  if (!context->is_pair)
    return family_rank;
  if (family_rank == context->members[0])
    return 0;
  return family_rank == context->members[1] ? 1 : -1;
}

#endif
