/* Finds the identity of a job under MPICH's Hydra, which puts none in the environment. Called by
 * bootstrap/launcher.c; it has no state. */
#ifndef ECCL_BOOTSTRAP_HYDRA_H
#define ECCL_BOOTSTRAP_HYDRA_H

#include <stdint.h>

/* Returns a digest that is equal on all hosts of the job, or 0 if Hydra did not start this process.
 */
uint64_t hydra_job(void);

#endif
