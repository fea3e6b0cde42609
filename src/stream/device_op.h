/* A leg is one operation of a job on a device stream, with the way that its data takes.
 *
 * Buffers that the host can address are used as they are. Others are staged by the engine, except
 * that the parts of a fusion are copied whole, before the job begins and after it ends. Called with
 * the library lock. */
#ifndef ECCL_STREAM_DEVICE_OP_H
#define ECCL_STREAM_DEVICE_OP_H

#include "core/staging.h"
#include "stream/operation.h"

struct leg {
  struct list link;
  struct operation *operation; /* NULL once it has ended */
  struct extent buffers[2];    /* the input and the output */
  bool is_staged, has_succeeded;
  struct staging staging;
  char *spare; /* its memory, if the staging had none left */
  struct fusion *fusion;
  void *fused_place;
};

ecclResult_t legs_add(struct list *legs, struct operation *operation, struct error *error);
void legs_free(struct list *legs);

/* Without the lock. Decides which legs are staged, and returns whether any has bytes to stage. */
bool legs_survey(struct list *legs, const struct device_queue *queue, bool always_stages);

/* Prepares the operations to be started, which they may be once the queue is idle. */
void legs_load(struct list *legs, struct depot *depot);
/* Starts the last copies, after all operations have ended. */
void legs_unload(struct list *legs, struct device_queue *queue);
void legs_fail(struct list *legs, const struct error *error);

#endif
