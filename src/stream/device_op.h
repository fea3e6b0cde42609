/* A leg is one operation of a job on a device stream, with the way that its data takes.
 *
 * Buffers that the host can address are used as they are. Others are staged by the engine, except
 * that the parts of a fusion are copied whole, before the job begins and after it ends. Called with
 * the library lock. */
#ifndef ECCL_STREAM_DEVICE_OP_H
#define ECCL_STREAM_DEVICE_OP_H

#include "core/staging.h"
#include "stream/operation.h"

struct device_op {
  struct list link;
  struct operation *operation; /* NULL once it has ended */
  struct extent buffers[2];    /* the input and the output */
  bool is_staged, has_succeeded;
  struct staging staging;
  char *spare; /* its memory, if the staging had none left */
  struct fusion *fusion;
  void *fused_place;
};

ecclResult_t device_ops_add(struct list *device_ops, struct operation *operation,
                            struct error *error);
void device_ops_free(struct list *device_ops);

/* Without the lock. Decides which legs are staged, and returns whether any has bytes to stage. */
bool device_ops_classify(struct list *device_ops, const struct device_queue *queue,
                         bool force_staging);

/* Prepares the operations to be started, which they may be once the queue is idle. */
void device_ops_copy_in(struct list *device_ops, struct staging_pool *pool);
/* Starts the last copies, after all operations have ended. */
void device_ops_copy_out(struct list *device_ops, struct device_queue *queue);
void device_ops_fail(struct list *device_ops, const struct error *error);

#endif
