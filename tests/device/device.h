/* Drives any adaptor's device through the adaptor's tools, and runs the calls of support/call.h on
 * it. */
#ifndef ECCL_TESTS_DEVICE_H
#define ECCL_TESTS_DEVICE_H

#include "support/call.h"
#include "support/check.h"

#include <eccl_device.h>

#define WORKS(operation) check_operation(__FILE__, __LINE__, #operation, operation)
void check_operation(const char *file, int line, const char *what, ecclDeviceFailure_t failure);

/* A native queue and the stream that wraps it. */
struct device {
  const ecclDeviceTools_t *tools;
  void *native;
  ecclStream_t stream;
};

/* For main: exits with 77 if there is no such device here, and fails if there is no such adaptor.
 * Returns whether the adaptor can hold a queue. */
bool device_skip_if_absent(const char *adaptor);

struct device device_open(const char *adaptor);
void device_close(const struct device *device);

/* Allocates a buffer and queues a copy of `contents` into it. `contents` must stay valid until that
 * copy has run. */
void *device_buffer(const struct device *device, const void *contents, size_t bytes);
void device_free(const struct device *device, void *buffer);
/* Waits for the native queue, and not for the ECCL stream. */
void device_read(const struct device *device, void *to, const void *buffer, size_t bytes);

/* A call whose buffers, guards included, are copied to the device and back. */
struct device_call {
  struct call call;
  const struct device *device;
  char *send, *recv;
};

/* Queues the copies to the device. Preparing is separate from issuing, so that calls can be
 * grouped.
 */
void device_call_prepare(struct device_call *call, const struct device *device, ecclComm_t comm);
ecclResult_t device_call_issue(const struct device_call *call);
/* Checks the data that later work on the native queue sees, without waiting for the ECCL stream. */
void device_call_verify(struct device_call *call);
void device_call_release(struct device_call *call);

void device_call_start(struct device_call *call, const struct device *device, ecclComm_t comm);
void device_call_run(struct call call, const struct device *device, ecclComm_t comm);

#endif
