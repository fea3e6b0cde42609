/* Stores the calls that a thread makes between ecclGroupStart and ecclGroupEnd, as one array of
 * entries. An entry is much cheaper than a request, and many entries never need a request of their
 * own: short messages are sent at once, and small all-reduces are fused.
 *
 * api/ fills the array, and stream/launch.h consumes it. A group belongs to its thread, and needs
 * no lock. */
#ifndef ECCL_STREAM_GROUP_H
#define ECCL_STREAM_GROUP_H

#include "stream/job.h"

enum entry_kind {
  ENTRY_P2P,
  ENTRY_ALL_REDUCE, /* every all-reduce with a built-in op */
  ENTRY_COLLECTIVE, /* any other collective; it always needs a request, and so has one already */
};

struct all_reduce_args {
  const void *input;
  void *output;
  size_t bytes;
  ecclDataType_t type;
  ecclRedOp_t op;
};

/* A call whose arguments have been checked. */
struct group_entry {
  struct ecclComm *comm;
  struct ecclStream *stream; /* NULL for a blocking call */
  int timeout_ms;            /* its stream's when the call was made */
  uint8_t kind;              /* an enum entry_kind */
  bool is_consumed;          /* the launch has completed it, or has given it to an operation */
  bool joins_previous;       /* it is fused, in the same operation as the entry just before it */
  union {
    struct p2p_args p2p;
    struct all_reduce_args all_reduce;
    struct operation *operation;
  };
};

struct group {
  int depth;
  struct group_entry *entries; /* reused by the thread's next group */
  size_t count, capacity;
  bool has_p2p;
  struct comm_create *creates; /* see comm/create.h */
  struct error error;          /* of the first call that was rejected */
};

/* The calling thread's open group; or NULL. */
struct group *group_current(void);
/* Opens the calling thread's group, or nests in it. */
void group_open(void);
/* Returns true if this was the outermost level. The group then keeps its contents until the thread
 * opens the next group. */
bool group_close(struct group *group);

/* Returns false if memory ran out. */
bool group_grow(struct group *group);

/* ---- Entries ---- */

/* Fills in all but the arguments. */
static inline void group_entry_init(struct group_entry *entry, enum entry_kind kind,
                                    struct ecclComm *comm, struct ecclStream *stream) {
  entry->comm = comm;
  entry->stream = stream;
  entry->timeout_ms = stream ? stream->timeout_ms : ECCL_CONFIG_UNDEF_INT;
  entry->kind = (uint8_t)kind;
  entry->is_consumed = entry->joins_previous = false;
}

/* The next collective on the same communicator or pair; or `end`. */
static inline struct group_entry *group_next_collective(struct group_entry *entry,
                                                        const struct group_entry *end) {
  const struct ecclComm *comm = entry->comm;
  do
    entry++;
  while (entry < end && (entry->comm != comm || entry->kind == ENTRY_P2P));
  return entry;
}

/* Makes the operation the one that runs the entry, and appends it to `operations`. */
void group_entry_consume(struct group_entry *entry, struct operation *operation,
                         struct list *operations);

/* For entries that will not run. Their collectives still take their places in the order. Call it
 * with the communicator's lock. */
void group_entries_reject(const struct group_entry *entries, size_t count);

#endif
