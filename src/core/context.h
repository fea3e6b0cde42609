/* The state of a communicator that all layers need.
 *
 * A context is one order of collectives with one error. A communicator has a context of its own,
 * the parent, and one more for each pair made by ecclCommPair. Its contexts have a comm_shared in
 * common: the peers, and the sends and receives. Peers are always numbered by their rank in the
 * parent, in error texts too.
 *
 * comm/ creates and frees both structs. The layers in between keep their state behind pointers that
 * only they follow. Everything here is guarded by the lock of the communicator's arena, or by the
 * library lock (base/lock.h). */
#ifndef ECCL_CORE_CONTEXT_H
#define ECCL_CORE_CONTEXT_H

#include "base/wait.h"
#include "core/signature.h"
#include "transport/channel.h"

#define COMM_NAME_SIZE 64
#define RECENT_COLLECTIVES 64

struct comm_context {
  struct comm_shared *shared;
  int rank, size;
  bool is_pair;
  int members[2]; /* of a pair, as ranks of the parent */
  /* The channels to all members are in shared memory, and nothing is traced. Its collectives, and
   * for a parent all messages, then need only the arena's lock. It does not change. */
  bool uses_arena;
  int timeout_ms;
  int outstanding;    /* requests that have been submitted and not yet reported to their owners */
  int flushers;       /* threads in progress_flush */
  struct error error; /* the first error, which is never cleared; see fault/fault.h */

  /* The order of collectives; see core/order.h. */
  struct list collectives; /* requests that have not finished */
  bool is_in_collective;   /* the first of them has begun to use the channels */
  uint32_t sequence;       /* of the last one issued; the first has number 1 */
  struct signature recent[RECENT_COLLECTIVES];

  struct executor *executor;   /* schedule/ */
  struct context_fault *fault; /* fault/ */
};

/* How the lower layers call up into comm/. */
struct comm_hooks {
  /* The context, or one of its requests, has failed. Has those requests ended on their tasks' next
   * turns. */
  void (*end_failed_requests)(struct comm_context *context);
  /* The user's idle function has asked to cancel a wait on the context. */
  void (*cancel)(struct comm_context *context);
  /* Called about twice a second while the communicator is open. */
  void (*check)(struct comm_shared *shared);
  /* The last reference is gone. */
  void (*destroy)(struct comm_shared *shared);
};

/* What runs the stripes of a long collective. */
struct call_threads {
  int count;
  void (*run)(ecclWork_t work, void *job, int most, void *argument); /* or NULL for core/team.h */
  void *argument;
};

struct comm_shared {
  struct list link; /* see progress_add_comm */
  const struct comm_hooks *hooks;
  struct peer_table table;
  struct comm_context parent;
  struct comm_context **pairs; /* by peer; NULL until the pair is first used */
  struct list messages;        /* sends and receives that have not finished, of all contexts */
  char name[COMM_NAME_SIZE];
  char interfaces[SETTING_TEXT_SIZE]; /* for its children to inherit */
  struct idle_function idle;
  struct call_threads threads;
  int outstanding;   /* as in a context, over all contexts */
  int started;       /* how many of the outstanding requests have been started */
  int running_tasks; /* that are in a turn, and may have released the lock */
  int references;
  bool has_fallen_back; /* some ranks use TCP in place of RDMA; see comm/fabric.h */
  bool finalized;       /* it takes no more calls */
  bool closing;         /* a destroy or abort is waiting for the requests */
  bool closed;          /* the peer table is gone, and only references keep the memory */

  int64_t *waited_for; /* by peer: for how long this rank's calls have waited for it in all */

  struct comm_status *status;   /* status/ */
  struct trace *trace;          /* core/trace.h; NULL unless ECCL_TRACE_FILE is set */
  struct fault *fault;          /* fault/ */
  struct p2p *p2p;              /* p2p/ */
  struct shrink_state *shrinks; /* comm/agreement/; NULL before the first shrink */
};

/* It changes only under the library lock, while the communicator has no calls. */
static inline struct arena *comm_shared_arena(const struct comm_shared *shared) {
  return peer_table_arena(&shared->table, CHANNEL_COLLECTIVE);
}

/* A reference keeps the memory valid for a thread that releases the lock inside a call, since
 * another thread may abort the communicator meanwhile. */
static inline struct comm_shared *comm_shared_hold(struct comm_shared *shared) {
  shared->references++;
  return shared;
}

static inline void comm_shared_drop(struct comm_shared *shared) {
  if (--shared->references == 0)
    shared->hooks->destroy(shared);
}

/* A look at each of a communicator's messages takes about 20 ns. So that a huge number of them cost
 * little while nothing happens, each such scan waits in proportion to that number since the last.
 * `next_scan` starts as 0. */
static inline bool messages_may_be_scanned(const struct comm_shared *shared, int64_t *next_scan) {
  enum { ALWAYS_SCANNED = 1000, MICROSECONDS_EACH = 5 };
  if (shared->outstanding <= ALWAYS_SCANNED)
    return true;
  int64_t now = clock_now();
  if (now < *next_scan)
    return false;
  *next_scan = now + MICROSECOND * MICROSECONDS_EACH * shared->outstanding;
  return true;
}

/* As in "rank 3 (pid 1234 on node7)". `peer` may be ECCL_ANY_SOURCE. */
static inline const char *comm_shared_peer_text(const struct comm_shared *shared, int peer,
                                                char text[PEER_TEXT_SIZE]) {
  return peer == ECCL_ANY_SOURCE ? "any rank"
                                 : host_name_rank(&shared->table.infos[peer].host, peer, text);
}

static inline enum peer_status comm_shared_peer_status(const struct comm_shared *shared, int peer) {
  return shared->table.peers[peer].status;
}

/* Turns a rank of the context into the same process's rank in the parent. */
static inline int context_parent_rank(const struct comm_context *context, int rank) {
  return context->is_pair ? context->members[rank] : rank;
}

/* The reverse; -1 if that rank of the parent is not a member. */
static inline int context_rank_of(const struct comm_context *context, int parent_rank) {
  if (!context->is_pair)
    return parent_rank;
  if (parent_rank == context->members[0])
    return 0;
  return parent_rank == context->members[1] ? 1 : -1;
}

static inline enum channel_kind context_channel_kind(const struct comm_context *context) {
  return context->is_pair ? CHANNEL_PAIR : CHANNEL_COLLECTIVE;
}

/* The channel that carries the context's collectives to a peer; NULL if none has been opened. */
static inline struct channel *context_channel_if_open(const struct comm_context *context,
                                                      int peer) {
  return *peer_table_channel_at(&context->shared->table, peer, context_channel_kind(context));
}

#endif
