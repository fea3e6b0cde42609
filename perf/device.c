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
    job_give_up("the device failed", failure);
}

void device_attach(struct trial *trial, const char *adaptor, int rank, size_t bytes) {
  const ecclDeviceAdaptor_t *found = NULL;
  job_require(ecclDeviceAdaptorFind(adaptor, &found));
  if (!found->tools)
    job_give_up(adaptor, "the adaptor has no tools with which to make queues and buffers");
  struct device *device = trial->device = job_allocate(1, sizeof *device);
  device->tools = found->tools;
  require(device->tools->createStream(rank, &device->native));
  require(device->tools->allocateBuffer(device->native, bytes, &device->send_buffer));
  require(device->tools->allocateBuffer(device->native, bytes, &device->recv_buffer));
  job_require(ecclStreamCreateFromDevice(&device->stream, adaptor, device->native));
}

void device_detach(struct trial *trial) {
  struct device *device = trial->device;
  if (!device)
    return;
  job_require(ecclStreamDestroy(device->stream));
  device->tools->freeBuffer(device->native, device->send_buffer);
  device->tools->freeBuffer(device->native, device->recv_buffer);
  device->tools->destroyStream(device->native);
  free(device);
}

static char *on_device(const struct trial *trial, const char *host) {
  if (!trial->call.in_place && host == trial->send_buffer)
    return trial->device->send_buffer;
  return (char *)trial->device->recv_buffer + (host - trial->recv_buffer);
}

static void copy(const struct trial *trial, void *to, const void *from, size_t count) {
  const struct device *device = trial->device;
  if (count)
    require(device->tools->copy(device->native, to, from, count * trial->type->size));
  require(device->tools->synchronize(device->native));
}

void device_upload(const struct trial *trial) {
  if (!trial->device)
    return;
  copy(trial, trial->device->recv_buffer, trial->recv_buffer, trial->total_count);
  if (!trial->call.in_place)
    copy(trial, trial->device->send_buffer, trial->send_buffer, trial->send_count);
}

void device_download(const struct trial *trial) {
  if (!trial->device)
    return;
  copy(trial, trial->recv_buffer, trial->device->recv_buffer, trial->total_count);
  if (!trial->call.in_place)
    copy(trial, trial->send_buffer, trial->device->send_buffer, trial->send_count);
}

static void call_through_host(const struct trial *trial) {
  const struct call *call = &trial->call;
  if (trial_sends(trial))
    copy(trial, call->send, on_device(trial, call->send), trial->send_count);
  if (trial->is_plain)
    job_require(trial->collective->eccl(call));
  else
    trial->collective->mpi(call);
  const char *result = trial_result(trial, LIBRARY_RIVAL);
  if (trial_receives(trial))
    copy(trial, on_device(trial, result), result, trial->recv_count);
}

void device_call(const struct trial *trial, enum library library) {
  if (library != LIBRARY_ECCL) {
    call_through_host(trial);
    return;
  }
  struct call call = trial->call;
  call.send = on_device(trial, call.send);
  call.recv = on_device(trial, call.recv);
  call.stream = trial->device->stream;
  job_require(trial->collective->eccl(&call));
}

void device_finish(const struct trial *trial) {
  require(trial->device->tools->synchronize(trial->device->native));
  job_require(ecclStreamSynchronize(trial->device->stream));
}
