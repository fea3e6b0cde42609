/* The user's callbacks on streams and events. The progress thread runs them without the library
 * lock. api/ and stream/event.c call this with that lock, which guards a callback until it runs. */
#ifndef ECCL_STREAM_CALLBACK_H
#define ECCL_STREAM_CALLBACK_H

#include "stream/job.h"

typedef void callback_function(ecclResult_t result, void *argument);

struct callback {
  struct work_item work; /* its link is the owner's until the callback is scheduled */
  callback_function *function;
  void *argument;
  ecclResult_t result;
  struct job *job; /* that contains it; NULL if it is from malloc, and is freed after it has run */
};

void callback_schedule(struct callback *callback, ecclResult_t result);

/* Queues a job that runs the function, so the stream's later jobs wait until it has returned. */
ecclResult_t callback_add_to_stream(struct ecclStream *stream, callback_function *function,
                                    void *argument, struct error *error);

#endif
