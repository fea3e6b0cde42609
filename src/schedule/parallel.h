/* Runs the stripes of one call on several threads at once. Thread i of each rank works with thread
 * i of the others, and no thread waits for another of its own rank.
 *
 * The threads run only during one turn of the executor, which calls this. All that they leave
 * unfinished, and every failure, is the executor's to deal with afterwards. */
#ifndef ECCL_SCHEDULE_PARALLEL_H
#define ECCL_SCHEDULE_PARALLEL_H

#include "schedule/stripe.h"

/* Whether this thread has others to run the request's stripes with. */
bool parallel_has_threads(const struct request *request);

/* Runs all stripes of the request until they are done or a millisecond has passed. Returns whether
 * any made progress. The lock is released meanwhile. */
bool parallel_run(const struct request *request, struct stripe *const *stripes);

#endif
