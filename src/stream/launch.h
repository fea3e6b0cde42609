/* A batch is a list of kept operations that are issued together: a group, or one streamed call.
 * Both functions empty the list. Called with the library lock. */
#ifndef ECCL_STREAM_LAUNCH_H
#define ECCL_STREAM_LAUNCH_H

#include "stream/operation.h"

/* Queues one job on each of the operations' streams, and waits for those that have none. If any
 * cannot be issued, none is. */
ecclResult_t launch_operations(struct list *operations, struct error *error);

/* Frees the operations. The collectives among them still take their places in the order. */
void launch_reject(struct list *operations);

#endif
