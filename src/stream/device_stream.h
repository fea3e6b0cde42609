/* Called with the library lock. */
#ifndef ECCL_STREAM_DEVICE_STREAM_H
#define ECCL_STREAM_DEVICE_STREAM_H

#include "stream/device_job.h"

/* Frees the device side of a stream whose jobs have all ended. Releases the lock meanwhile. */
void device_stream_close(struct device_stream *device);

#endif
