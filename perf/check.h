/* Checks a library's results against values that pattern.c computes. The sweep and the tuner call
 * it after timing a workload. It has no state. */
#ifndef ECCL_PERF_CHECK_H
#define ECCL_PERF_CHECK_H

#include "workload.h"

#include <stdint.h>

/* Makes `repeats` calls on fresh data, and returns the number of wrong elements on all ranks. */
uint64_t check_workload(struct workload *workload, enum library library, size_t repeats);

#endif
