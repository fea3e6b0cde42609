/* Copies of a rank's latest calls and of their inputs, for repeating them after a failure. */
#ifndef ECCL_MPI_REPLAY_LOG_H
#define ECCL_MPI_REPLAY_LOG_H

#include "call.h"

/* ECCL's flow control keeps a rank from sending this much to a peer that has stopped. */
#define REPLAY_LOG_WINDOW_BYTES ((size_t)4 << 20)

/* Entries are appended to the newer segment, and the older is dropped whole. */
struct replay_log {
  struct segment {
    char *entries;
    size_t used, capacity;
  } segments[2];
  int newer;
  size_t window_used;      /* by the newer segment's calls, for an average peer */
  size_t calls, max_calls; /* of the newer segment; it is full with as many as a peer can lag by */
};

void replay_log_init(struct replay_log *log, ecclComm_t comm);

/* Does nothing if memory has run out. */
void replay_log_append(struct replay_log *log, uint64_t number, const struct call *call);

/* False if there is no such entry. The call has no receive buffer, and its blocks have no gaps. It
 * points into the journal, so it lasts until the next change. */
bool replay_log_find(const struct replay_log *log, uint64_t number, struct call *call);

/* Drops the older segment. The latest entry survives one such call. */
void replay_log_rotate(struct replay_log *log);

void replay_log_clear(struct replay_log *log);

void replay_log_free(struct replay_log *log);

#endif
