/* Starts the ranks on this host, without a launcher. main.c calls it. The ranks synchronise through
 * memory that they share. */
#ifndef ECCL_PERF_OWN_RANKS_H
#define ECCL_PERF_OWN_RANKS_H

#include "job.h"

/* Returns in each rank, which is bound to a core if there are enough. The calling process waits,
 * and exits with the status of the first rank that fails. */
void own_ranks_start(struct job *job, int nranks);

#endif
