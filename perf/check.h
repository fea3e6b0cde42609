/* Compares a library's results with values worked out here. */
#ifndef ECCL_PERF_CHECK_H
#define ECCL_PERF_CHECK_H

#include "workload.h"

#include <stdint.h>

/* Makes `repeats` calls on fresh data, and returns the wrong elements of all ranks together. */
uint64_t check_workload(struct workload *workload, enum library library, size_t repeats);

#endif
