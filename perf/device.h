/* A queue and two buffers on a device, created through an adaptor's tools. A workload owns one
 * device under --device. Every function aborts the job if the device fails. */
#ifndef ECCL_PERF_DEVICE_H
#define ECCL_PERF_DEVICE_H

#include <eccl_device.h>

struct device {
  const ecclDeviceTools_t *tools;
  void *native;        /* the device's own queue */
  ecclStream_t stream; /* wraps `native` */
  void *send_buffer, *recv_buffer;
};

/* Each buffer gets `bytes` bytes. */
struct device *device_create(const char *adaptor, int rank, size_t bytes);
void device_destroy(struct device *device);

/* Copies to or from the device, and waits for the copy. */
void device_copy(const struct device *device, void *to, const void *from, size_t bytes);
/* Waits for everything that has been queued, including ECCL's calls. */
void device_synchronize(const struct device *device);

#endif
