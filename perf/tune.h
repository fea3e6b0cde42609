/* --tune: times every algorithm over a range of sizes, and writes the winners as a tuning file. */
#ifndef ECCL_PERF_TUNE_H
#define ECCL_PERF_TUNE_H

#include "job.h"
#include "options.h"

#include <stdio.h>

/* Keeps the tuning and the forced algorithms of the environment out of the measurements. Call it
 * before the job connects. */
void tune_prepare(void);

/* Returns false if an element was wrong. Only rank 0 has a `file`. */
bool tune_run(const struct job *job, const struct options *options, FILE *file);

#endif
