/* --device: a trial whose buffers are on a device. The host's buffers mirror them, so that inputs
 * are written and results checked in one way. */
#ifndef ECCL_PERF_DEVICE_H
#define ECCL_PERF_DEVICE_H

#include "workload.h"

/* Gives the trial, which has its host buffers, a device. The turns of LIBRARY_BASELINE then copy
 * all out first and all back afterwards. */
void device_attach(struct workload *workload, const char *adaptor, int rank, size_t bytes);

/* These three are never timed, and do nothing for a trial without a device. */
void device_detach(struct workload *workload);
void device_upload(const struct workload *workload);
void device_download(const struct workload *workload);

/* Queues one call. */
void device_call(const struct workload *workload, enum library library);
void device_finish(const struct workload *workload);

#endif
