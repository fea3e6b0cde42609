#include "job.h"

#include <stdio.h>
#include <stdlib.h>

static const struct launcher *own_launcher;
static int own_rank;

void job_abort(const char *what, const char *why) {
  fprintf(stderr, "eccl-perf: rank %d: %s: %s\n", own_rank, what, why);
  if (own_launcher && own_launcher->end)
    own_launcher->end(true);
  exit(EXIT_FAILURE);
}

void job_require(ecclResult_t result) {
  if (result != ecclSuccess)
    job_abort(ecclGetErrorString(result), ecclGetLastError(NULL));
}

void *job_allocate(size_t count, size_t size) {
  void *memory = calloc(count ? count : 1, size);
  if (!memory)
    job_abort("out of memory", "try a smaller --maxbytes or --iters");
  return memory;
}

void job_init(struct job *job, const struct launcher *launcher, int rank, int nranks) {
  *job = (struct job){.rank = rank, .nranks = nranks};
  own_launcher = launcher;
  own_rank = rank;
}

void job_barrier(void) {
  own_launcher->barrier();
}

void job_broadcast(void *data, size_t bytes) {
  own_launcher->broadcast(data, bytes);
}

void job_combine(double *values, size_t count, enum combination how) {
  own_launcher->combine(values, count, how);
}

/* The launcher kills all ranks when one exits with an error, so rank 0 must finish printing first.
 */
void job_finish(void) {
  fflush(stdout);
  job_barrier();
  if (own_launcher->end)
    own_launcher->end(false);
}

void job_connect(struct job *job) {
  ecclUniqueId id = {{0}};
  if (job->rank == 0)
    job_require(ecclGetUniqueId(&id));
  job_broadcast(&id, sizeof id);
  job_require(ecclCommInitRank(&job->comm, job->nranks, id, job->rank));
}
