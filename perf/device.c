#include "device.h"

#include <eccl_device.h>
#include <stdlib.h>

struct device {
  const ecclDeviceTools_t *tools;
  void *native;
  ecclStream_t stream;
  void *send_buffer, *recv_buffer;
};

static void require(ecclDeviceFailure_t failure) {
  if (failure)
    job_abort("the device failed", failure);
}

void device_attach(struct workload *workload, const char *adaptor, int rank, size_t bytes) {
  const ecclDeviceAdaptor_t *found = NULL;
  job_require(ecclDeviceAdaptorFind(adaptor, &found));
  if (!found->tools)
    job_abort(adaptor,
              "the adaptor has no `tools` table, which is needed to create queues and buffers");
  struct device *device = workload->device = job_allocate(1, sizeof *device);
  device->tools = found->tools;
  require(device->tools->createStream(rank, &device->native));
  require(device->tools->allocateBuffer(device->native, bytes, &device->send_buffer));
  require(device->tools->allocateBuffer(device->native, bytes, &device->recv_buffer));
  job_require(ecclStreamCreateFromDevice(&device->stream, adaptor, device->native));
}

void device_detach(struct workload *workload) {
  struct device *device = workload->device;
  if (!device)
    return;
  job_require(ecclStreamDestroy(device->stream));
  device->tools->freeBuffer(device->native, device->send_buffer);
  device->tools->freeBuffer(device->native, device->recv_buffer);
  device->tools->destroyStream(device->native);
  free(device);
}

static char *on_device(const struct workload *workload, const char *host) {
  if (!workload->call.in_place && host == workload->send_buffer)
    return workload->device->send_buffer;
  return (char *)workload->device->recv_buffer + (host - workload->recv_buffer);
}

static void copy(const struct workload *workload, void *to, const void *from, size_t count) {
  const struct device *device = workload->device;
  if (count)
    require(device->tools->copy(device->native, to, from, count * workload->type->size));
  require(device->tools->synchronize(device->native));
}

void device_upload(const struct workload *workload) {
  if (!workload->device)
    return;
  copy(workload, workload->device->recv_buffer, workload->recv_buffer, workload->total_count);
  if (!workload->call.in_place)
    copy(workload, workload->device->send_buffer, workload->send_buffer, workload->send_count);
}

void device_download(const struct workload *workload) {
  if (!workload->device)
    return;
  copy(workload, workload->recv_buffer, workload->device->recv_buffer, workload->total_count);
  if (!workload->call.in_place)
    copy(workload, workload->send_buffer, workload->device->send_buffer, workload->send_count);
}

static void call_through_host(const struct workload *workload) {
  const struct call *call = &workload->call;
  if (workload_sends(workload))
    copy(workload, call->send, on_device(workload, call->send), workload->send_count);
  if (workload->baseline_is_plain)
    job_require(workload->collective->eccl(call));
  else
    workload->collective->mpi(call);
  const char *result = workload_result(workload, LIBRARY_BASELINE);
  if (workload_receives(workload))
    copy(workload, on_device(workload, result), result, workload->recv_count);
}

void device_call(const struct workload *workload, enum library library) {
  if (library != LIBRARY_ECCL) {
    call_through_host(workload);
    return;
  }
  struct call call = workload->call;
  call.send = on_device(workload, call.send);
  call.recv = on_device(workload, call.recv);
  call.stream = workload->device->stream;
  job_require(workload->collective->eccl(&call));
}

void device_finish(const struct workload *workload) {
  require(workload->device->tools->synchronize(workload->device->native));
  job_require(ecclStreamSynchronize(workload->device->stream));
}
