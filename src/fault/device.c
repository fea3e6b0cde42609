#include "fault/device.h"

#include "fault/fault.h"

bool fault_check_device(const struct request *request) {
  const struct error *error = &request->staging->pool->queue->error;
  if (error->result)
    fault_raise_own(request->context, error);
  return error->result != ecclSuccess;
}

bool fault_inspect_device(struct request *request, int64_t now) {
  struct device_queue *queue = request->staging->pool->queue;
  queue_inspect(queue, request_timeout_ms(request), now);
  if (!fault_check_device(request) && queue_is_idle(queue))
    return false;
  request->stalled_since = 0;
  return true;
}
