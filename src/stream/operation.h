/* An operation is a checked collective, send or receive, on its way to the engine. Called with the
 * library lock, but for operation_keep. */
#ifndef ECCL_STREAM_OPERATION_H
#define ECCL_STREAM_OPERATION_H

#include "comm/comm.h"

struct operation {
  struct ecclComm *comm;
  struct ecclStream *stream;
  struct request request;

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

/* Runs it on the calling thread. */
ecclResult_t operation_run(struct operation *operation, struct error *error);

/* Likewise, for a collective whose route has stopped. */
ecclResult_t operation_resume(struct operation *operation, struct position from,
                              struct error *error);

/* A copy on the heap that owns its arrays of counts; NULL if memory ran out. */
struct operation *operation_keep(const struct operation *operation);
void operation_free(struct operation *operation);

/* Chooses an algorithm if the request needs one, and gives it its place in the order. */
void operation_submit_request(struct ecclComm *comm, struct request *request,
                              void (*done)(struct request *, const struct error *));

#endif
