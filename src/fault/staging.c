/* What a device's troubles mean for a request. */
#include "core/staging.h"
#include "fault/fault.h"

bool staging_has_failed(const struct request *request) {
  const struct error *error = &request->staging->pool->queue->error;
  if (error->result)
    fault_raise_own(request->context, error);
  return error->result != ecclSuccess;
}

bool staging_inspect(struct request *request, int64_t now) {
  struct device_queue *queue = request->staging->pool->queue;
  queue_inspect(queue, request_timeout_ms(request), now);
  if (!staging_has_failed(request) && queue_is_idle(queue))
    return false;
  request->stalled_since = 0;
  return true;
}
