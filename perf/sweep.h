/* Runs every workload that the command line asks for, and reports each one as it ends. main.c calls
 * it once, and its state lasts only for that call. */
#ifndef ECCL_PERF_SWEEP_H
#define ECCL_PERF_SWEEP_H

#include "job.h"
#include "options.h"

#include <stdio.h>

/* Returns false if an element was wrong. `json` may be NULL. */
bool sweep_run(const struct job *job, const struct options *options, FILE *json);

#endif
