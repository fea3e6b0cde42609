/* An operation is a checked collective, send or receive, on its way to the engine. Called with the
 * library lock, but for operation_keep. */
#ifndef ECCL_STREAM_OPERATION_H
#define ECCL_STREAM_OPERATION_H

#include "comm/comm.h"
#include "p2p/message.h"

struct operation {
  struct ecclComm *comm;
  struct ecclStream *stream;
  union {
    struct request request;
    struct message message; /* which begins with the request */
  };

  /* Of one that is kept. */
  struct list link;
  int timeout_ms; /* its stream's when the call was made, which in a group is before it is issued */
  struct job *job;
  struct device_op *device_op; /* on a device stream */
  struct fusion *fusion;       /* carries it, in place of its own request */
  char *fused_place;           /* in that */
  size_t fused_bytes;          /* of the whole that would carry it, up to its own end */
  struct riders *riders;       /* see fusion_add_rider; or NULL */
};

struct extent {
  const void *start;
  size_t bytes;
};

/* The memory that it reads or writes, with any gaps between uneven blocks. It may be empty. */
struct extent operation_buffer(const struct operation *operation, bool is_output);

/* A copy on the heap that owns its arrays of counts; NULL if memory ran out. */
struct operation *operation_keep(const struct operation *operation);
void operation_free(struct operation *operation);

#endif
