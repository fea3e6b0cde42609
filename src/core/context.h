/* A context is a communicator as the engine knows it. A family is a communicator together with its
 * pairs: they share a mailbox and their messages. Ranks in texts are those of the family. Called
 * with the library lock. */
#ifndef ECCL_CORE_CONTEXT_H
#define ECCL_CORE_CONTEXT_H

#include "base/wait.h"
#include "fault/history.h"
#include "p2p/p2p.h"
#include "schedule/executor.h"
#include "transport/channel.h"

#define CONTEXT_NAME_SIZE 64

struct comm_context {
  struct comm_shared *shared;
  int rank, size;
  bool is_pair;
  int members[2]; /* of a pair, as ranks of the family */
  int pending;    /* requests */
  int flushes;    /* threads in context_flush */

  int timeout_ms;
  struct executor executor;

  struct error error;         /* the first; it sticks */
  ecclResult_t peers_result;  /* what that error is to the other ranks */
  size_t error_prefix_length; /* of the communicator's name, which peers know themselves */
  bool spares_peers;          /* that error fails only the peers' calls that need this rank */

  /* A rank has died or failed elsewhere, but no call of this rank has needed it yet. */
  struct error pending_error;
  bool has_failed_peer;       /* ... as opposed to one that has merely left */
  bool has_failed_collective; /* some rank will not complete the collectives */
  uint32_t failed_collective; /* ... from this one on */
};

enum fate { RANK_UNKNOWN, RANK_REPORTER, RANK_DEAD };

/* See fault/detector.c. */
struct detector {
  struct task task;
  uint8_t *peer_states; /* by rank */
  int first_dead;       /* or -1 */
  int told[2]; /* the neighbours beyond the gaps that have been sent the list of the dead */
  bool has_leavers;
  bool follow_failure; /* a rank had failed before the first death, which is then not the cause */
  int64_t mourning_since, dialed_at;
};

struct comm_shared {
  struct list link;
  struct peer_table table;
  struct comm_context parent;
  struct comm_context **pairs; /* by peer, made on first use */
  struct p2p p2p;
  char name[CONTEXT_NAME_SIZE];
  struct idle_function idle;
  struct trace *trace;  /* NULL unless there is one; see core/trace.h */
  int pending, running; /* requests and tasks, of the pairs too */
  int started;          /* of those requests */
  int references;
  bool watch_neighbours;
  bool finalized; /* it takes no more calls */
  bool closing, closed;

  /* See fault/fault.h. */
  struct error ending; /* why no pair can be used any more */
  struct detector detector;
  struct watchdog_probe *inquiries; /* by peer, from the first stall on */
  int64_t askers_told_at;
  struct message_history messages;
  struct shrink_state *shrinks; /* see comm/agreement/state.h; NULL before the first */
};

/* Makes a family that has a card but no peers yet. See dispatch_open_table for `may_span_hosts`. */
ecclResult_t comm_shared_open(const struct settings *settings, bool may_span_hosts,
                              struct comm_shared **shared, struct error *error);
ecclResult_t comm_shared_bind(struct comm_shared *shared, int rank, int size,
                              const struct peer_info *infos, struct error *error);
/* Links the rank to its neighbours, and may release the lock. Call it once every rank is bound. It
 * fails only for a cause of this rank's own: a death leaves a failed family, which can be shrunk.
 */
ecclResult_t comm_shared_connect(struct comm_shared *shared, struct error *error);
/* From now on, peers whose calls have no match here are told so. */
void comm_shared_finalize(struct comm_shared *shared);
/* Waits for the requests, leaves the peers and drops the reference of comm_shared_open. */
void comm_shared_close(struct comm_shared *shared);

/* References keep only the memory, for threads that were inside a call when it was closed. */
static inline struct comm_shared *comm_shared_hold(struct comm_shared *shared) {
  shared->references++;
  return shared;
}

void comm_shared_drop(struct comm_shared *shared);

/* Audits every context of the process; see mismatch_check_unread. */
void comm_shared_check_all(void);

/* As host_name_rank; `peer` may be ECCL_ANY_SOURCE. */
const char *comm_shared_peer_text(const struct comm_shared *shared, int peer,
                                  char text[PEER_TEXT_SIZE]);

static inline bool comm_shared_is_peer(const struct comm_shared *shared, int rank) {
  return rank >= 0 && rank < shared->parent.size && rank != shared->parent.rank;
}

/* The next rank round the ring; `direction` is 1 or -1. */
static inline int comm_shared_ring_step(const struct comm_shared *shared, int rank, int direction) {
  return (rank + direction + shared->parent.size) % shared->parent.size;
}

static inline bool comm_shared_is_neighbour(const struct comm_shared *shared, int peer) {
  return peer == comm_shared_ring_step(shared, shared->parent.rank, 1) ||
         peer == comm_shared_ring_step(shared, shared->parent.rank, -1);
}

/* NULL if memory ran out. */
struct comm_context *comm_shared_pair(struct comm_shared *shared, int peer);

/* Waits for the context's requests, and for a parent those of its pairs too. */
void context_flush(struct comm_context *context);

/* The error that queries report; its result is ecclSuccess if there is none. */
static inline const struct error *context_known_error(const struct comm_context *context) {
  return context->error.result ? &context->error : &context->pending_error;
}

/* Whether it has failed on this rank, or some rank is known to have died or failed. */
static inline bool context_has_failed_rank(const struct comm_context *context) {
  return context->error.result || context->has_failed_peer ||
         (!context->is_pair && context->shared->detector.first_dead >= 0);
}

static inline int context_parent_rank(const struct comm_context *context, int rank) {
  return context->is_pair ? context->members[rank] : rank;
}

static inline enum channel_kind context_channel_kind(const struct comm_context *context) {
  return context->is_pair ? CHANNEL_PAIR : CHANNEL_COLLECTIVE;
}

/* -1 if that rank of the family is no member. */
static inline int context_rank_of(const struct comm_context *context, int parent_rank) {
  if (!context->is_pair)
    return parent_rank;
  if (parent_rank == context->members[0])
    return 0;
  return parent_rank == context->members[1] ? 1 : -1;
}

#endif
