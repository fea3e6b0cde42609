/* An operation is the part of a job that one request carries: a collective, a send, a receive, or
 * some of the calls of a fused all-reduce.
 *
 * The calls that are fused may be on several streams, and then need an operation in each stream's
 * job. Those operations form one array. The first is the leader, whose request carries them all. An
 * operation that is not fused is its own leader.
 *
 * Only stream/ calls it. From its submission on, an operation is guarded by the communicator's
 * lock. */
#ifndef ECCL_STREAM_OPERATION_H
#define ECCL_STREAM_OPERATION_H

#include "comm/comm.h"
#include "core/staging.h"
#include "p2p/message.h"

struct extent {
  const void *start;
  size_t bytes;
};

/* What one call reads and writes, including any gaps between uneven blocks. Either may be empty. */
struct call_buffers {
  struct extent input, output;
};

enum operation_state { OPERATION_PENDING, OPERATION_SUCCEEDED, OPERATION_FAILED };

struct operation {
  /* Only in a leader. */
  union {
    struct request request;
    struct message message; /* which begins with the request */
  };
  size_t members, unstarted, unfreed; /* counts of the operations that it leads, itself included */

  struct operation *leader;
  struct list link; /* in its job while it is pending */
  struct job *job;
  struct ecclComm *comm;
  struct ecclStream *stream;
  int timeout_ms;
  struct call_buffers *calls;
  size_t call_count;
  char *fused_data; /* its calls' place in the buffer of the fused request; NULL if not fused */

  /* For a job on a device stream, which keeps its operations until its last copy has completed. */
  struct list device_link;
  enum operation_state state;
  bool is_staged; /* the host cannot access its buffers */
  struct staging staging;
  char *own_staging; /* from malloc, if the queue had no staging memory left */
};

/* ---- These return NULL if memory ran out. ---- */

/* Returns the leader of `members` operations, whose `calls` has room for `call_count` elements.
 * `extra_bytes` follow those in the same allocation. */
struct operation *operation_allocate(size_t members, size_t call_count, size_t extra_bytes);
/* The operation gets its own copy of any arrays of counts and offsets. */
struct operation *operation_for_collective(const struct call *call);
struct operation *operation_for_p2p(const struct p2p_args *args);

/* The memory is freed with the last member. */
void operation_free(struct operation *operation);

/* The operation's buffers are ready. The leader's request starts when those of all members are. */
void operation_start(struct operation *operation);
/* Call it for each member once the leader's request has succeeded. */
void operation_copy_results(const struct operation *operation);

#endif
