/* The state that the files of fault/ share, with the functions that word a peer's absence. comm/
 * creates and frees it, and no other folder looks inside. Guarded by the communicator's lock. */
#ifndef ECCL_FAULT_STATE_H
#define ECCL_FAULT_STATE_H

#include "core/task.h"

#define HISTORY_LENGTH 8

/* One for each context. */
struct context_fault {
  /* These describe `context->error`. */
  ecclResult_t result_for_peers; /* what the error is to the other ranks */
  size_t prefix_length;          /* of the communicator's name, which is not sent to peers */
  bool spares_peers;             /* it fails only the peers' calls that need this rank */

  /* Another rank has ended or failed, but no call of this rank has needed it yet. */
  struct error pending_error;
  bool has_failed_peer;       /* that rank has died or failed, and has not merely left */
  bool has_failed_collective; /* some rank will not complete ... */
  uint32_t failed_collective; /* ... the collectives from this sequence number on */

  int64_t next_probe; /* the watchdog's, for collectives */
  bool is_check_due;  /* mismatch_check_unread came while a collective was using the channels */
};

enum rank_state {
  RANK_UNKNOWN,
  RANK_REPORTER, /* it has reported a neighbour's death, and so was alive then */
  RANK_LOST,     /* its host has been unreachable for too long; it stays so even if it ends */
  RANK_DEAD
};

/* One for each communicator. */
struct fault {
  struct error revocation; /* set once the parent and all its pairs, even later ones, have failed */

  /* The failure detector. */
  struct task detector;
  uint8_t *rank_states;
  int first_dead; /* or lost; -1 if there is none */
  bool has_lost_host;
  bool deaths_are_secondary; /* a rank failed before the first death, which is thus not the cause */
  bool has_exits;            /* some rank has left in good order since the first death */
  int informed[2];           /* the rank on each side that was last sent the list of the dead */
  int64_t grace_since, connecting_at;

  /* The watchdog. */
  struct watchdog_peer *watchdog_peers; /* NULL until the first stall */
  int64_t replied_at;
  int awaited_by_message; /* the peer that some message waited for at the last scan, or negative */
  int64_t next_message_scan;

  /* The last sends and receives, for error texts. The context remembers the collectives. */
  uint64_t message_count;
  struct recent_message {
    struct p2p_args args;
    uint32_t sequence; /* of the parent's last collective before it */
  } recent_messages[HISTORY_LENGTH];
};

/* Each returns false if memory ran out. The free functions take NULL too. */
bool fault_create(struct comm_shared *shared);
bool fault_bind(struct comm_shared *shared, int size);
void fault_free(struct fault *fault);
/* A pair that is created after a revoke starts with that error. */
bool fault_create_context(struct comm_context *context);
void fault_free_context(struct context_fault *fault);

/* Whether the rank is on the list of failed ranks. Calls treat a lost rank as a dead one. */
static inline bool fault_is_listed(const struct comm_shared *shared, int rank) {
  return shared->fault->rank_states[rank] >= RANK_LOST;
}

static inline bool fault_is_lost(const struct comm_shared *shared, int rank) {
  return shared->fault->rank_states[rank] == RANK_LOST;
}

/* Whether the context is a parent that knows of a death. A pair cares only for its one peer. */
static inline bool fault_knows_of_death(const struct comm_context *context) {
  return !context->is_pair && context->shared->fault->first_dead >= 0;
}

/* Says why nothing more will come from the peer. If it is still connected, it must be finalized. */
void fault_describe_peer(const struct comm_shared *shared, int peer, struct error *error);
void fault_describe_finalized(const struct comm_shared *shared, int rank, struct error *error);

#endif
