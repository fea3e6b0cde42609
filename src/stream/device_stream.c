/* Making and ending device streams, and the public calls on adaptors. */
#include "stream/device_stream.h"

#include "api/report.h"
#include "base/lock.h"
#include "base/settings.h"
#include "device/registry.h"

#include <stdlib.h>

ecclResult_t ecclDeviceAdaptorRegister(const ecclDeviceAdaptor_t *adaptor) {
  REQUIRE(NULL, adaptor);
  struct error error;
  return registry_add(adaptor, &error) ? report_rejection(__func__, NULL, &error) : ecclSuccess;
}

ecclResult_t ecclDeviceAdaptorFind(const char *name, const ecclDeviceAdaptor_t **adaptor) {
  REQUIRE(NULL, name);
  REQUIRE(NULL, adaptor);
  struct error error;
  return registry_find(name, adaptor, &error) ? report_outcome(__func__, &error) : ecclSuccess;
}

static ecclResult_t open_device(struct device_stream *device, const char *name, void *native,
                                struct error *error) {
  struct settings settings;
  TRY(settings_read(&settings, error));
  device->force_staging = settings.force_staging;
  const ecclDeviceAdaptor_t *adaptor = NULL;
  TRY(registry_find(name, &adaptor, error));
  TRY(queue_open(&device->queue, adaptor, native, progress_hand_over, error));
  device_jobs_init(device);
  library_lock();
  ecclResult_t result = worker_pool_acquire(error);
  library_unlock();
  if (result)
    queue_close(&device->queue);
  return result;
}

void device_stream_close(struct device_stream *device) {
  device_jobs_finish(device);
  worker_pool_release();
  library_unlock();
  queue_close(&device->queue);
  free(device);
  library_lock();
}

static ecclResult_t create(ecclStream_t *stream, const char *name, void *native,
                           struct error *error) {
  struct device_stream *device = calloc(1, sizeof *device);
  if (device ? open_device(device, name, native, error) : error_no_memory(error)) {
    free(device);
    return error->result;
  }
  library_lock();
  ecclResult_t result = stream_create(stream, error);
  if (result)
    device_stream_close(device);
  else
    (*stream)->device = device;
  library_unlock();
  return result;
}

ecclResult_t ecclStreamCreateFromDevice(ecclStream_t *stream, const char *adaptor,
                                        void *nativeStream) {
  REQUIRE(NULL, stream);
  REQUIRE(NULL, adaptor);
  struct error error;
  return create(stream, adaptor, nativeStream, &error) ? report_rejection(__func__, NULL, &error)
                                                       : ecclSuccess;
}
