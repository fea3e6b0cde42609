#include "device.h"

#include "job.h"

#include <stdlib.h>

static void require(ecclDeviceFailure_t failure) {
  if (failure)
    job_abort("the device failed", failure);
}

struct device *device_create(const char *adaptor, int rank, size_t bytes) {
  const ecclDeviceAdaptor_t *found = NULL;
  job_require(ecclDeviceAdaptorFind(adaptor, &found));
  if (!found->tools)
    job_abort(adaptor,
              "the adaptor has no `tools` table, which is needed to create queues and buffers");
  struct device *device = job_allocate(1, sizeof *device);
  device->tools = found->tools;
  require(device->tools->createStream(rank, &device->native));
  require(device->tools->allocateBuffer(device->native, bytes, &device->send_buffer));
  require(device->tools->allocateBuffer(device->native, bytes, &device->recv_buffer));
  job_require(ecclStreamCreateFromDevice(&device->stream, adaptor, device->native));
  return device;
}

void device_destroy(struct device *device) {
  job_require(ecclStreamDestroy(device->stream));
  device->tools->freeBuffer(device->native, device->send_buffer);
  device->tools->freeBuffer(device->native, device->recv_buffer);
  device->tools->destroyStream(device->native);
  free(device);
}

void device_copy(const struct device *device, void *to, const void *from, size_t bytes) {
  if (bytes)
    require(device->tools->copy(device->native, to, from, bytes));
  require(device->tools->synchronize(device->native));
}

void device_synchronize(const struct device *device) {
  require(device->tools->synchronize(device->native));
  job_require(ecclStreamSynchronize(device->stream));
}
