/* Compares sums and averages of 16-bit floats with sums of float32, by eccl-perf's method. They
 * alternate within one run, because times from separate runs differ by more than the types do. Run
 * it under mpirun. */
#include "mpi_baseline.h"
#include "statistics.h"
#include "timing.h"

#include <stdio.h>
#include <stdlib.h>

#define LARGEST_BYTES ((size_t)32 << 20)
#define TURN_BYTES ((size_t)4 << 20)

enum { TYPES = 3, CASES = 2 * TYPES, ROUNDS = 15, MAX_CALLS = 2000 };

static const char *const type_names[TYPES] = {"float", "bfloat16", "half"};

static double time_turn(struct workload *workload, const struct job *job, size_t bytes,
                        bool in_place) {
  size_t calls = TURN_BYTES / bytes + 1;
  workload_open(workload, job, bytes);
  workload_set_in_place(workload, in_place);
  struct timing timing =
      timing_measure(workload, false, TIMING_AUTOMATIC, calls < MAX_CALLS ? calls : MAX_CALLS);
  workload_close(workload);
  return timing.seconds[LIBRARY_ECCL];
}

/* The first case, the sum of float32, is printed in GB/s, and the others as shares of it. */
static void compare_cases(struct workload *workload, const struct job *job, size_t bytes,
                          bool in_place) {
  double speeds[CASES][ROUNDS];
  for (int round = 0; round < ROUNDS; round++) {
    for (int turn = 0; turn < CASES; turn++) {
      int index = (round + turn) % CASES;
      workload->type = element_type_named(type_names[index / 2]);
      workload->reduction = reduction_named(index % 2 ? "avg" : "sum");
      speeds[index][round] = (double)bytes / 1e9 / time_turn(workload, job, bytes, in_place);
    }
    for (int index = 1; index < CASES; index++)
      speeds[index][round] /= speeds[0][round];
  }
  for (int index = 0; job->rank == 0 && index < CASES; index++)
    printf(" %7.2f", median(speeds[index], ROUNDS));
}

int main(int argc, char **argv) {
  struct job job;
  mpi_job_start(&job, &argc, &argv);
  job_connect(&job);
  struct workload workload = {.collective = collective_named("all_reduce"), .root = NO_FIXED_ROOT};
  workload_allocate_buffers(&workload, LARGEST_BYTES, false);
  const char *types = "         float32        bfloat16         float16";
  const char *ops = "    GB/s     avg     sum     avg     sum     avg";
  if (job.rank == 0)
    printf("#%57s%48s\n#%9s%s%s\n#%9s%s%s\n", "out of place", "in place", "", types, types, "bytes",
           ops, ops);
  for (size_t bytes = 8; bytes <= LARGEST_BYTES; bytes *= 4) {
    if (job.rank == 0)
      printf("%10zu", bytes);
    compare_cases(&workload, &job, bytes, false);
    compare_cases(&workload, &job, bytes, true);
    if (job.rank == 0)
      putchar('\n');
  }
  workload_free_buffers(&workload);
  job_require(ecclCommDestroy(job.comm));
  job_finish();
  return EXIT_SUCCESS;
}
