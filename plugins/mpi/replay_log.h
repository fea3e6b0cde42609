/* Copies of a rank's latest calls and their inputs, from which sequence.c repeats the calls after a
 * failure. Each sequence has one log, which belongs to the thread that has acquired the
 * sequence. */
#ifndef ECCL_MPI_REPLAY_LOG_H
#define ECCL_MPI_REPLAY_LOG_H

#include "call.h"

/* ECCL's flow control blocks a rank before it has sent this many bytes to a peer that has stopped,
 * so no peer can need older data. */
#define REPLAY_LOG_WINDOW_BYTES ((size_t)4 << 20)

/* Entries are appended to the newer segment. When that segment covers as much as a peer can lag
 * behind, the older segment is emptied and the two swap roles. */
struct replay_log {
  struct segment {
    char *entries;
    size_t used, capacity;
  } segments[2];
  int newer;
  size_t window_used;      /* the bytes that the newer segment's calls sent to an average peer */
  size_t calls, max_calls; /* the calls in the newer segment, and the most that a peer can lag */
};

void replay_log_init(struct replay_log *log, ecclComm_t comm);

/* Does nothing if memory has run out. */
void replay_log_append(struct replay_log *log, uint64_t number, const struct call *call);

/* Returns false if the log has no call of that number. The call that is found has no receive
 * buffer, and its blocks are packed. It points into the log, so it is valid only until the log
 * changes. */
bool replay_log_find(const struct replay_log *log, uint64_t number, struct call *call);

/* Drops the older segment. The latest entry survives one rotation, but not two. */
void replay_log_rotate(struct replay_log *log);

void replay_log_clear(struct replay_log *log);

void replay_log_free(struct replay_log *log);

#endif
