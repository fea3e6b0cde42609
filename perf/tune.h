/* The --tune mode: times every algorithm over a range of sizes, and writes the fastest ones as a
 * tuning file. main.c calls it once, and its state lasts only for that call. */
#ifndef ECCL_PERF_TUNE_H
#define ECCL_PERF_TUNE_H

#include "job.h"
#include "options.h"

#include <stdio.h>

/* Unsets ECCL_TUNING_FILE and ECCL_ALGO, which would distort the measurements. Call it before
 * job_connect. */
void tune_prepare(void);

/* Returns false if an element was wrong. Only rank 0 has a `file`. */
bool tune_run(const struct job *job, const struct options *options, FILE *file);

#endif
