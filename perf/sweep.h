/* Runs every trial that the command line asks for, and reports each as it ends. */
#ifndef ECCL_PERF_SWEEP_H
#define ECCL_PERF_SWEEP_H

#include "job.h"
#include "options.h"

#include <stdio.h>

/* Returns false if an element was wrong. `json` may be NULL. */
bool sweep_run(const struct job *job, const struct options *options, FILE *json);

#endif
