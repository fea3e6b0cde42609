/* A passage takes a job of a device stream past its native queue.
 *
 * When the job is issued, the queue is marked and held. The job begins once it is first on its
 * stream and the queue has come to the mark. When it ends, in whatever way, the hold is released.
 * Called with the library lock. */
#ifndef ECCL_STREAM_DEVICE_JOB_H
#define ECCL_STREAM_DEVICE_JOB_H

#include "stream/device_op.h"
#include "stream/stream.h"

/* What a device stream has beyond any other. */
struct device_stream {
  struct device_queue queue;
  struct depot depot;
  bool always_stages;
  uint64_t passages_made, passages_placed; /* they go onto the native queue in order */
  struct list marked;                      /* passages whose marks have yet to be waited for */
  struct list ended;                       /* ... that copies or the watch may still refer to */
  struct chore watch;
  bool is_watching;
};

void passages_init(struct device_stream *device);
/* Waits until no thread uses the stream, whose jobs have all ended. */
void passages_finish(struct device_stream *device);

/* Does all that can fail, for a job that knows its stream. */
ecclResult_t passage_create(struct job *job, enum passage_needs needs, struct error *error);
ecclResult_t passage_add_operation(struct passage *passage, struct operation *operation,
                                   struct error *error);
/* For one that has not been enlisted. */
void passage_discard(struct passage *passage);

/* As its job is queued. Call passages_place on the list before releasing the lock. */
void passage_enlist(struct passage *passage, struct list *issued);
/* Marks and holds the native queues, and waits for the jobs of those that cannot be held. Empties
 * the list, and releases the lock meanwhile. */
ecclResult_t passages_place(struct list *issued, struct error *error);

/* Call it before the operation's job is settled. */
void passage_end_operation(struct passage *passage, struct operation *operation, bool succeeded);
/* The job has nothing pending. Returns whether it is over, or has been given more to wait for. */
bool passage_leave(struct job *job);

#endif
