#include "stream/callback.h"

#include "stream/stream.h"

#include <stdlib.h>

struct callback_job {
  struct job job;
  struct callback callback;
};

static void run(struct work_item *work) {
  struct callback *callback = CONTAINER_OF(work, struct callback, work);
  library_unlock();
  callback->function(callback->result, callback->argument);
  library_lock();
  if (callback->job)
    job_count_down(callback->job, NULL);
  else
    free(callback);
}

void callback_schedule(struct callback *callback, ecclResult_t result) {
  callback->result = result;
  callback->work.run = run;
  progress_defer(&callback->work);
}

static void begin(struct job *job) {
  callback_schedule(&CONTAINER_OF(job, struct callback_job, job)->callback,
                    job->stream->error.result);
}

ecclResult_t callback_add_to_stream(struct ecclStream *stream, callback_function *function,
                                    void *argument, struct error *error) {
  struct job *job = stream_new_job(stream, sizeof(struct callback_job), DEVICE_JOB_MARK, error);
  if (!job)
    return error->result;
  job->begin = begin;
  job->pending = 1;
  CONTAINER_OF(job, struct callback_job, job)->callback =
      (struct callback){.function = function, .argument = argument, .job = job};
  /* If the device fails, the callback still runs, and is given that error. */
  (void)stream_issue(job, error);
  return ecclSuccess;
}
