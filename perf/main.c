/* eccl-perf: times and checks ECCL's collectives. docs/benchmarking.md has the flags and method. */
#include "sweep.h"
#include "tune.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define EXIT_USAGE 2

static void report_unwritable(const char *path) {
  fprintf(stderr, "eccl-perf: cannot write '%s': %s\n", path, strerror(errno));
}

/* Rank 0 opens the file before the run, so that a bad path costs no time. All ranks hear how it
 * went. */
static bool open_output(const struct job *job, const char *path, FILE **file) {
  int opened = 1;
  if (job->rank == 0 && path && !(*file = fopen(path, "w"))) {
    report_unwritable(path);
    opened = 0;
  }
  MPI_Bcast(&opened, 1, MPI_INT, 0, MPI_COMM_WORLD);
  return opened;
}

static bool close_output(FILE *file, const char *path) {
  bool written = !ferror(file);
  if (fclose(file) == 0 && written)
    return true;
  report_unwritable(path);
  return false;
}

static int sweep(struct job *job, const struct options *options) {
  FILE *json = NULL;
  if (!open_output(job, options->json_path, &json))
    return EXIT_USAGE;

  job_connect(job);
  bool right = sweep_run(job, options, json);
  bool saved = !json || close_output(json, options->json_path);
  job_require(ecclCommDestroy(job->comm));
  return right && saved ? EXIT_SUCCESS : EXIT_FAILURE;
}

static bool publish_tuning(FILE *draft, const char *draft_path, const char *path, bool right) {
  bool saved = close_output(draft, path) && right;
  if (saved && rename(draft_path, path) == 0) {
    printf("#\n# To use these choices, set ECCL_TUNING_FILE=%s\n", path);
    return true;
  }
  if (saved)
    fprintf(stderr, "eccl-perf: cannot write '%s': %s; the choices are in '%s'\n", path,
            strerror(errno), draft_path);
  else
    remove(draft_path);
  return false;
}

/* An earlier file is replaced only once the new one is complete. */
static int tune(struct job *job, const struct options *options) {
  char draft_path[PATH_MAX];
  snprintf(draft_path, sizeof draft_path, "%s.new", options->tuning_path);
  FILE *draft = NULL;
  if (!open_output(job, draft_path, &draft))
    return EXIT_USAGE;

  tune_prepare();
  job_connect(job);
  bool right = tune_run(job, options, draft);
  bool saved = !draft || publish_tuning(draft, draft_path, options->tuning_path, right);
  job_require(ecclCommDestroy(job->comm));
  return right && saved ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int run(struct job *job, int argc, char **argv) {
  struct options options;
  enum options_verdict verdict = options_parse(&options, argc, argv, job->rank, job->nranks);
  if (verdict != OPTIONS_RUN)
    return verdict == OPTIONS_HELPED ? EXIT_SUCCESS : EXIT_USAGE;
  return options.tuning_path ? tune(job, &options) : sweep(job, &options);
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
