/* eccl-perf: times and checks ECCL's collectives. docs/benchmarking.md has the flags and method. */
#include "help.h"
#include "mpi_baseline.h"
#include "own_ranks.h"
#include "sweep.h"
#include "tune.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define EXIT_USAGE 2

static void report_unwritable(const char *path) {
  fprintf(stderr, "eccl-perf: cannot write '%s': %s\n", path, strerror(errno));
}

/* Rank 0 opens the file before the run, so that a bad path wastes no time. All ranks learn whether
 * it succeeded. */
static bool open_output(const struct job *job, const char *path, FILE **file) {
  int opened = 1;
  if (job->rank == 0 && path && !(*file = fopen(path, "w"))) {
    report_unwritable(path);
    opened = 0;
  }
  job_broadcast(&opened, sizeof opened);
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
  bool is_correct = sweep_run(job, options, json);
  bool saved = !json || close_output(json, options->json_path);
  job_require(ecclCommDestroy(job->comm));
  return is_correct && saved ? EXIT_SUCCESS : EXIT_FAILURE;
}

static bool install_tuning_file(FILE *temporary, const char *temporary_path, const char *path,
                                bool is_correct) {
  bool saved = close_output(temporary, path) && is_correct;
  if (saved && rename(temporary_path, path) == 0) {
    printf("#\n# To use these choices, set ECCL_TUNING_FILE=%s\n", path);
    return true;
  }
  if (saved)
    fprintf(stderr, "eccl-perf: cannot write '%s': %s; the choices are in '%s'\n", path,
            strerror(errno), temporary_path);
  else
    remove(temporary_path);
  return false;
}

/* An earlier tuning file is replaced only once the new file is complete. */
static int tune(struct job *job, const struct options *options) {
  char temporary_path[PATH_MAX];
  snprintf(temporary_path, sizeof temporary_path, "%s.new", options->tuning_path);
  FILE *temporary = NULL;
  if (!open_output(job, temporary_path, &temporary))
    return EXIT_USAGE;

  tune_prepare();
  job_connect(job);
  bool is_correct = tune_run(job, options, temporary);
  bool saved = !temporary ||
               install_tuning_file(temporary, temporary_path, options->tuning_path, is_correct);
  job_require(ecclCommDestroy(job->comm));
  return is_correct && saved ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int run(struct job *job, int argc, char **argv) {
  struct options options;
  enum options_status status = options_parse(&options, argc, argv, job);
  if (status == OPTIONS_HELP && job->rank == 0)
    help_print();
  if (status != OPTIONS_RUN)
    return status == OPTIONS_HELP ? EXIT_SUCCESS : EXIT_USAGE;
  if (options.timeout)
    setenv("ECCL_TIMEOUT", options.timeout, 1);
  if (options.sets_errhandler)
    mpi_set_errhandler();
  return options.tuning_path ? tune(job, &options) : sweep(job, &options);
}

int main(int argc, char **argv) {
  struct job job;
  /* The values that are sent are regular, and would compress far better than real data. */
  setenv("ECCL_COMPRESSION", "off", 0);
  int own_ranks = options_own_ranks(argc, argv);
  /* Without MPI or a number of ranks, one process prints the help or the error. */
  if (own_ranks || !mpi_job_start(&job, &argc, &argv))
    own_ranks_start(&job, own_ranks ? own_ranks : 1);
  int status = run(&job, argc, argv);
  job_finish();
  return status;
}
