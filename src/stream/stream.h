/* A stream's life, adding jobs to it, and waiting for it, whether it is a host or a device stream.
 *
 * api/ and the modules that make jobs (launch and event) call it with the library lock,
 * which guards the stream. stream/job.h says when an arena's lock will do. */
#ifndef ECCL_STREAM_STREAM_H
#define ECCL_STREAM_STREAM_H

#include "base/lock.h"
#include "stream/device_job.h"

/* `adaptor` is NULL for a host stream. Both functions may release the lock. */
ecclResult_t stream_create(struct ecclStream **stream, const char *adaptor, void *native,
                           struct error *error);
/* Waits for the stream's jobs first. */
ecclResult_t stream_destroy(struct ecclStream *stream, struct error *error);
/* For a host stream on the stack, which must have no jobs when it goes out of scope. */
void stream_init(struct ecclStream *stream);

/* Fails in a forked child. */
ecclResult_t stream_check(const struct ecclStream *stream, struct error *error);
/* Fails unless this thread may issue such a job on the stream. */
ecclResult_t stream_check_job(const struct ecclStream *stream, enum device_job_needs needs,
                              struct error *error);

/* Whether a job would have nothing to wait for and no error to pass on. Work that can be completed
 * at once then needs no job. */
static inline bool stream_is_idle(const struct ecclStream *stream) {
  return !stream->device && list_empty(&stream->jobs) && !stream->error.result &&
         stream->generation == library_generation;
}

static inline struct arena *stream_arena(const struct ecclStream *stream) {
  return atomic_load_explicit(&stream->arena, memory_order_relaxed);
}

/* Allocates `size` bytes that start with a job, and initialises that job but for `begin`. Nothing
 * can keep the job from being queued afterwards. Returns NULL after an error. */
struct job *stream_new_job(struct ecclStream *stream, size_t size, enum device_job_needs needs,
                           struct error *error);
/* Queues jobs that are linked in a list, each on another stream, and empties the list. It releases
 * the lock for device streams. If a device fails, the jobs still stay queued. */
ecclResult_t stream_issue_all(struct list *jobs, struct error *error);
ecclResult_t stream_issue(struct job *job, struct error *error);

/* Takes the lock that stream_synchronize needs: an arena's, or the library's. */
void stream_lock_for_wait(const struct ecclStream *stream);
/* Waits for the jobs queued so far, then returns the stream's error and clears it. Returns
 * ecclInProgress at the deadline. */
ecclResult_t stream_synchronize(struct ecclStream *stream, int64_t deadline, struct error *error);
/* Returns ecclInProgress while the stream has jobs, and otherwise its error, which it keeps. */
ecclResult_t stream_query(struct ecclStream *stream, struct error *error);

#endif
