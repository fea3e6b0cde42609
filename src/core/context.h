/* A context is a communicator as the engine knows it. A family is a communicator together with its
 * pairs: they share a mailbox and their messages. Ranks in texts are those of the family. Called
 * with the library lock. */
#ifndef ECCL_CORE_CONTEXT_H
#define ECCL_CORE_CONTEXT_H

#include "base/wait.h"
#include "fault/history.h"
#include "p2p/p2p.h"
#include "schedule/executor.h"
#include "transport/peer_table.h"

#define CONTEXT_NAME_SIZE 64

struct context {
  struct family *family;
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

enum fate { FATE_UNKNOWN, FATE_WITNESS, FATE_DEAD };

/* See fault/detector.c. */
struct departures {
  struct task task;
  uint8_t *fates; /* by rank */
  int first_dead; /* or -1 */
  int told[2];    /* the neighbours beyond the gaps that have been sent the list of the dead */
  bool has_leavers;
  bool follow_failure; /* a rank had failed before the first death, which is then not the cause */
  int64_t mourning_since, dialed_at;
};

struct family {
  struct list link;
  struct mailbox mailbox;
  struct context parent;
  struct context **pairs; /* by peer, made on first use */
  struct post_office post;
  char name[CONTEXT_NAME_SIZE];
  struct idle_function idle;
  struct trace *trace;  /* NULL unless there is one; see core/trace.h */
  int pending, running; /* requests and tasks, of the pairs too */
  int started;          /* of those requests */
  int references;
  bool watches_neighbours;
  bool finalized; /* it takes no more calls */
  bool closing, closed;

  /* See fault/fault.h. */
  struct error ending; /* why no pair can be used any more */
  struct departures departures;
  struct inquiry *inquiries; /* by peer, from the first stall on */
  int64_t askers_told_at;
  struct message_history messages;
  struct shrink_state *shrinks; /* see comm/agreement/state.h; NULL before the first */
};

/* Makes a family that has a card but no peers yet. See mailbox_open for `may_span_hosts`. */
ecclResult_t family_open(const struct settings *settings, bool may_span_hosts,
                         struct family **family, struct error *error);
ecclResult_t family_bind(struct family *family, int rank, int size, const struct card *cards,
                         struct error *error);
/* Links the rank to its neighbours, and may release the lock. Call it once every rank is bound. It
 * fails only for a cause of this rank's own: a death leaves a failed family, which can be shrunk.
 */
ecclResult_t family_launch(struct family *family, struct error *error);
/* From now on, peers whose calls have no match here are told so. */
void family_finalize(struct family *family);
/* Waits for the requests, leaves the peers and drops the reference of family_open. */
void family_close(struct family *family);

/* References keep only the memory, for threads that were inside a call when it was closed. */
static inline struct family *family_hold(struct family *family) {
  family->references++;
  return family;
}

void family_drop(struct family *family);

/* Audits every context of the process; see failure_audit. */
void families_audit(void);

/* As host_name_rank; `peer` may be ECCL_ANY_SOURCE. */
const char *family_peer_text(const struct family *family, int peer, char text[PEER_TEXT_SIZE]);

static inline bool family_is_peer(const struct family *family, int rank) {
  return rank >= 0 && rank < family->parent.size && rank != family->parent.rank;
}

/* The next rank round the ring; `direction` is 1 or -1. */
static inline int family_rank_beyond(const struct family *family, int rank, int direction) {
  return (rank + direction + family->parent.size) % family->parent.size;
}

static inline bool family_is_neighbour(const struct family *family, int peer) {
  return peer == family_rank_beyond(family, family->parent.rank, 1) ||
         peer == family_rank_beyond(family, family->parent.rank, -1);
}

/* NULL if memory ran out. */
struct context *family_pair(struct family *family, int peer);

/* Waits for the context's requests, and for a parent those of its pairs too. */
void context_flush(struct context *context);

/* The error that queries report; its result is ecclSuccess if there is none. */
static inline const struct error *context_known_error(const struct context *context) {
  return context->error.result ? &context->error : &context->pending_error;
}

/* Whether it has failed on this rank, or some rank is known to have died or failed. */
static inline bool context_has_failed_rank(const struct context *context) {
  return context->error.result || context->has_failed_peer ||
         (!context->is_pair && context->family->departures.first_dead >= 0);
}

static inline int context_family_rank(const struct context *context, int rank) {
  return context->is_pair ? context->members[rank] : rank;
}

static inline enum lane context_lane(const struct context *context) {
  return context->is_pair ? LANE_PAIR : LANE_COLLECTIVE;
}

/* -1 if that rank of the family is no member. */
static inline int context_rank_of(const struct context *context, int family_rank) {
  if (!context->is_pair)
    return family_rank;
  if (family_rank == context->members[0])
    return 0;
  return family_rank == context->members[1] ? 1 : -1;
}

#endif
