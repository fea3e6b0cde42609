/* Compares all-reduces of 16-bit floats with float32, by eccl-perf's method. The types alternate
 * within one run, because times from separate runs differ by more than the types do. Run it under
 * mpirun. */
#include "mpi_baseline.h"
#include "statistics.h"
#include "timing.h"

#include <stdio.h>
#include <stdlib.h>

#define LARGEST_BYTES ((size_t)32 << 20)
#define TURN_BYTES ((size_t)4 << 20)

enum { TYPES = 3, ROUNDS = 15, MAX_CALLS = 2000 };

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

static void compare_types(struct workload *workload, const struct job *job, size_t bytes,
                          bool in_place) {
  double speeds[TYPES][ROUNDS];
  for (int round = 0; round < ROUNDS; round++) {
    for (int turn = 0; turn < TYPES; turn++) {
      int type = (round + turn) % TYPES;
      workload->type = element_type_named(type_names[type]);
      speeds[type][round] = (double)bytes / time_turn(workload, job, bytes, in_place);
    }
    for (int type = 1; type < TYPES; type++)
      speeds[type][round] /= speeds[0][round];
  }
  if (job->rank == 0)
    printf(" %13.2f %8.2f %8.2f", median(speeds[0], ROUNDS) / 1e9, median(speeds[1], ROUNDS),
           median(speeds[2], ROUNDS));
}

int main(int argc, char **argv) {
  struct job job;
  mpi_job_start(&job, &argc, &argv);
  job_connect(&job);
  struct workload workload = {.collective = collective_named("all_reduce"),
                              .reduction = reduction_named("sum"),
                              .root = NO_FIXED_ROOT};
  workload_allocate_buffers(&workload, LARGEST_BYTES, false);
  if (job.rank == 0)
    printf(
        "#%41s%32s\n#    bytes  float32 GB/s bfloat16  float16  float32 GB/s bfloat16  float16\n",
        "out of place", "in place");
  for (size_t bytes = 8; bytes <= LARGEST_BYTES; bytes *= 4) {
    if (job.rank == 0)
      printf("%10zu", bytes);
    compare_types(&workload, &job, bytes, false);
    compare_types(&workload, &job, bytes, true);
    if (job.rank == 0)
      putchar('\n');
  }
  workload_free_buffers(&workload);
  job_require(ecclCommDestroy(job.comm));
  job_finish();
  return EXIT_SUCCESS;
}
