/* The entry points for events. */
#include "stream/event.h"

#include "api/report.h"

#include <stdlib.h>

ecclResult_t ecclEventCreate(ecclEvent_t *event) {
  REQUIRE(NULL, event);
  *event = calloc(1, sizeof **event);
  struct error error;
  return report_result(__func__, NULL, *event ? ecclSuccess : error_no_memory(&error), &error);
}

ecclResult_t ecclEventDestroy(ecclEvent_t event) {
  if (!event)
    return ecclSuccess;
  library_lock();
  event_clear(event);
  library_unlock();
  free(event);
  return ecclSuccess;
}

ecclResult_t ecclEventRecord(ecclEvent_t event, ecclStream_t stream) {
  REQUIRE(NULL, event);
  struct error error;
  return CALL_LOCKED(NULL, event_record(event, stream, &error), &error);
}

ecclResult_t ecclEventAddCallback(ecclEvent_t event, void (*fn)(ecclResult_t result, void *arg),
                                  void *arg) {
  REQUIRE(NULL, event);
  REQUIRE(NULL, fn);
  struct error error;
  return CALL_LOCKED(NULL, event_add_callback(event, fn, arg, &error), &error);
}

/* ---- Waiting ---- */

/* About what it costs to hand a call to the progress thread, and to be woken when it ends. */
#define SHORTEST_WAIT (100 * MICROSECOND)

static ecclResult_t synchronize(const char *call, ecclEvent_t event, int64_t deadline) {
  if (!event)
    return report_null(call, NULL, "event");
  struct error error;
  library_lock();
  ecclResult_t result = event_synchronize(event, deadline, &error);
  library_unlock();
  return report_wait(call, result, &error);
}

ecclResult_t ecclEventQuery(ecclEvent_t event) {
  return synchronize(__func__, event, 0);
}

ecclResult_t ecclEventSynchronize(ecclEvent_t event) {
  return synchronize(__func__, event, NEVER);
}

ecclResult_t ecclEventSynchronizeFor(ecclEvent_t event, int timeoutMs) {
  if (timeoutMs < 0)
    return report_invalid(__func__, NULL, "timeoutMs is %d, and must not be negative", timeoutMs);
  return synchronize(__func__, event,
                     clock_now() + (timeoutMs ? timeoutMs * MILLISECOND : SHORTEST_WAIT));
}

ecclResult_t ecclStreamWaitEvent(ecclStream_t stream, ecclEvent_t event) {
  REQUIRE(NULL, event);
  if (!stream)
    return synchronize(__func__, event, NEVER);
  struct error error;
  return CALL_LOCKED(NULL, event_wait_on_stream(event, stream, &error), &error);
}
