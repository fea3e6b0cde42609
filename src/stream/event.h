/* An event is a handle on its latest record, which is a point in a stream. Threads and jobs that
 * wait keep a reference to the record, so the event can be recorded again or destroyed meanwhile.
 * The progress thread runs the user's callbacks at such points, without the library lock.
 *
 * api/ calls it with the library lock, which guards events, records and waiting callbacks. */
#ifndef ECCL_STREAM_EVENT_H
#define ECCL_STREAM_EVENT_H

#include "stream/job.h"

typedef void callback_function(ecclResult_t result, void *argument);

/* It starts as zeros. */
struct ecclEvent {
  struct record *record; /* NULL stands for a record that is complete and has no error */
};

/* Drops the event's record. */
void event_clear(struct ecclEvent *event);

/* ---- These may release the lock. ---- */

/* A NULL stream makes the event complete. */
ecclResult_t event_record(struct ecclEvent *event, struct ecclStream *stream, struct error *error);

/* Returns the record's error, or ecclInProgress at the deadline. A deadline of 0 is a query. */
ecclResult_t event_synchronize(struct ecclEvent *event, int64_t deadline, struct error *error);
/* Makes the stream's later jobs wait for the record. */
ecclResult_t event_wait_on_stream(struct ecclEvent *event, struct ecclStream *stream,
                                  struct error *error);
/* If the record is complete already, the calling thread runs the function. */
ecclResult_t event_add_callback(struct ecclEvent *event, callback_function *function,
                                void *argument, struct error *error);
/* Queues a job that runs the function, so the stream's later jobs wait until it has returned. */
ecclResult_t event_add_stream_callback(struct ecclStream *stream, callback_function *function,
                                       void *argument, struct error *error);

#endif
