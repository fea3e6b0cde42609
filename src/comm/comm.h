/* The handle of a communicator or of a pair, and the way from a checked call to the layer that runs
 * it. api/, stream/ and the rest of comm/ call it with the lock that guards the context. */
#ifndef ECCL_COMM_COMM_H
#define ECCL_COMM_COMM_H

#include "base/lock.h"
#include "collectives/selector.h"
#include "core/request.h"

struct ecclComm {
  struct comm_context *context;
  struct selector selector;
  unsigned generation; /* see library_generation */
  struct list user_ops;
  struct error last_rejection; /* for ecclGetLastError */

  /* Only in a parent. */
  bool is_revoked_here;  /* by ecclCommRevoke */
  struct ecclComm *copy; /* during a split of a revoked parent; see comm/split.c */
  double ranks_per_core; /* on this rank's machine; 0 until it is bound */
};

/* A handle is allocated together with its context. A pair is freed with its parent. */
struct comm_parent {
  struct ecclComm handle;
  struct comm_shared shared;
};

struct comm_pair {
  struct ecclComm handle;
  struct comm_context context;
};

static inline struct ecclComm *comm_parent_of(const struct comm_shared *shared) {
  return &CONTAINER_OF(shared, struct comm_parent, shared)->handle;
}

static inline const struct peer_info *comm_peer_info(const struct ecclComm *comm) {
  return &comm->context->shared->table.info;
}

/* These keep the memory of a handle that another thread might abort. */
static inline void comm_hold(struct ecclComm *comm) {
  comm_shared_hold(comm->context->shared);
}

static inline void comm_drop(struct ecclComm *comm) {
  comm_shared_drop(comm->context->shared);
}

/* ---- Building a handle; for comm/open.c. The first two return false if memory ran out. ---- */

/* `comm` and `context` start as zeros. */
bool comm_init(struct ecclComm *comm, struct comm_context *context, struct comm_shared *shared,
               const struct preferences *preferences);
/* Call it once the context has its rank and size, and the peer table its peers. */
bool comm_prepare_collectives(struct ecclComm *comm, double oversubscription);
void comm_free_parts(struct ecclComm *comm);

/* The pair with a rank of the parent, which is created on first use. NULL if memory ran out. */
struct ecclComm *comm_pair(struct comm_shared *shared, int peer);
/* Writes up to `capacity` of the ranks that are dead or lost, and returns their full number. */
int comm_list_failed_ranks(const struct ecclComm *comm, int *ranks, int capacity);

/* ---- Locking ---- */

/* With the library lock: moves an idle communicator out of an arena that it shares with others. */
void comm_leave_contended_arena(struct comm_shared *shared) __attribute__((cold));

/* Takes the lock that a blocking call on the context needs: its arena's, or the library's. Returns
 * what arena_unlock takes. */
static inline struct arena *comm_lock(const struct comm_context *context) {
  if (!context->uses_arena || !backoff_may_spin()) {
    library_lock();
    return NULL;
  }
  struct arena *arena = comm_shared_arena(context->shared);
  arena_lock(arena);
  if (__builtin_expect(arena != comm_shared_arena(context->shared) || arena->is_contended, false)) {
    library_make_whole();
    comm_leave_contended_arena(context->shared);
  }
  return arena;
}

/* ---- Checks ---- */

static inline ecclResult_t comm_check_peer(const struct ecclComm *comm, int peer,
                                           struct error *error) {
  if (peer >= 0 && peer < comm->context->size)
    return ecclSuccess;
  return error_set(error, ecclInvalidArgument, "peer %d is not one of the %d ranks", peer,
                   comm->context->size);
}

/* Fails in a forked child. */
ecclResult_t comm_check_generation(const struct ecclComm *comm, struct error *error);
/* Says why the communicator takes no more calls. */
ecclResult_t comm_describe_unusable(const struct ecclComm *comm, struct error *error)
    __attribute__((cold));

/* Fails unless the communicator still takes calls. It is inline because every call pays for it. */
static inline ecclResult_t comm_check_usable(const struct ecclComm *comm, struct error *error) {
  const struct comm_context *context = comm->context;
  bool is_usable = comm->generation == library_generation && !context->error.result &&
                   !context->shared->finalized;
  return is_usable ? ecclSuccess : comm_describe_unusable(comm, error);
}

/* ---- Calls. A send's or receive's request must be the one inside a struct message. ---- */

/* Gives a collective its algorithm, and any request its place in the order; see core/request.h. */
void comm_submit(struct ecclComm *comm, struct request *request);
/* Runs a blocking call to its end. */
ecclResult_t comm_run(struct ecclComm *comm, struct request *request, struct error *error);

#endif
