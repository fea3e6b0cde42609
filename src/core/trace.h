/* Records a communicator's requests as a timeline in ECCL_TRACE_FILE. core/task.c calls it if
 * `shared->trace` is set, with the library lock.
 *
 * The inline paths of short calls make no requests. They are turned off while tracing, and so pay
 * nothing for it otherwise. */
#ifndef ECCL_CORE_TRACE_H
#define ECCL_CORE_TRACE_H

#include "core/request.h"

/* Leaves `shared->trace` NULL if the pattern is empty. */
ecclResult_t trace_open(struct comm_shared *shared, const char *pattern, struct error *error);
void trace_close(struct comm_shared *shared);

/* `busy_time` is that of the request's task. The rest of a call's duration counts as waiting. */
void trace_start(struct request *request, int64_t busy_time) __attribute__((cold));
void trace_finish(struct request *request, int64_t busy_time) __attribute__((cold));
/* Writes the beginning of each call that is taking long, so that a hang shows in the file. */
void trace_inspect(struct comm_shared *shared, int64_t now) __attribute__((cold));

#endif
