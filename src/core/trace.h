/* ECCL_TRACE_FILE: a family's calls as a timeline. Called with the library lock.
 *
 * Only requests are traced, so a family that has a trace takes no direct path, and that path pays
 * nothing. The callers test `family->trace`. */
#ifndef ECCL_CORE_TRACE_H
#define ECCL_CORE_TRACE_H

#include "core/task.h"

/* Leaves the family without a trace if the pattern is empty. */
ecclResult_t trace_open(struct comm_shared *shared, const char *pattern, struct error *error);
void trace_close(struct comm_shared *shared);

void trace_start(struct request *request) __attribute__((cold));
void trace_finish(struct request *request) __attribute__((cold));

/* Advances the task. Turns in which nothing moves, and the time between turns, count as waiting. */
bool trace_turn(struct task *task) __attribute__((cold));

/* Puts the calls that are taking long in the file, in case they never end. */
void trace_inspect(struct comm_shared *shared, int64_t now) __attribute__((cold));

#endif
