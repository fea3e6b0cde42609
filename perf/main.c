/* eccl-perf: times and checks ECCL's collectives. docs/benchmarking.md has the flags and method. */
#include "sweep.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define EXIT_USAGE 2

static void report_unwritable(const char *path) {
  fprintf(stderr, "eccl-perf: cannot write '%s': %s\n", path, strerror(errno));
}

/* Rank 0 opens the file before the run, so that a bad path costs no time. All ranks hear how it
 * went. */
static bool open_json(const struct job *job, const char *path, FILE **json) {
  int opened = 1;
  if (job->rank == 0 && path && !(*json = fopen(path, "w"))) {
    report_unwritable(path);
    opened = 0;
  }
  MPI_Bcast(&opened, 1, MPI_INT, 0, MPI_COMM_WORLD);
  return opened;
}

static bool close_json(FILE *json, const char *path) {
  bool written = !ferror(json);
  if (fclose(json) == 0 && written)
    return true;
  report_unwritable(path);
  return false;
}

static int run(struct job *job, int argc, char **argv) {
  struct options options;
  enum options_verdict verdict = options_parse(&options, argc, argv, job->rank, job->nranks);
  if (verdict != OPTIONS_RUN)
    return verdict == OPTIONS_HELPED ? EXIT_SUCCESS : EXIT_USAGE;
  FILE *json = NULL;
  if (!open_json(job, options.json_path, &json))
    return EXIT_USAGE;

  job_connect(job);
  bool right = sweep_run(job, &options, json);
  bool saved = !json || close_json(json, options.json_path);
  job_require(ecclCommDestroy(job->comm));
  return right && saved ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv) {
  struct job job;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &job.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &job.nranks);
  int status = run(&job, argc, argv);
  /* The launcher kills all ranks once one exits with an error, so rank 0 must have had its say. */
  fflush(stdout);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
  return status;
}
