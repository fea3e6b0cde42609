/* Measures what a stream adds to the time of a short all-reduce, and what a group saves. Run it
 * under mpirun. */
#include "statistics.h"

#include <eccl.h>
#include <stdio.h>
#include <stdlib.h>

enum { CALLS = 1000, COUNT = 16, ROUNDS = 101 };
enum mode { BLOCKING, STREAMED, GROUPED, MODES };

static float inputs[CALLS][COUNT], outputs[CALLS][COUNT];

static void require(ecclResult_t result) {
  if (result != ecclSuccess)
    exit(EXIT_FAILURE); /* the library has logged the cause */
}

/* Returns the microseconds for one call, on the slowest rank. */
static double time_turn(enum mode mode, ecclComm_t comm, ecclStream_t stream) {
  require(ecclBarrier(comm, NULL));
  double start = seconds_now();
  if (mode == GROUPED)
    require(ecclGroupStart());
  for (int i = 0; i < CALLS; i++) {
    require(ecclAllReduce(inputs[i], outputs[i], COUNT, ecclFloat32, ecclSum, comm,
                          mode == STREAMED ? stream : NULL));
    if (mode == STREAMED)
      require(ecclStreamSynchronize(stream));
  }
  if (mode == GROUPED)
    require(ecclGroupEnd());
  double time = 1e6 * (seconds_now() - start) / CALLS;
  require(ecclAllReduce(&time, &time, 1, ecclFloat64, ecclMax, comm, NULL));
  return time;
}

int main(void) {
  ecclComm_t comm;
  ecclStream_t stream;
  int rank;
  require(ecclCommInitFromEnv(&comm, NULL));
  require(ecclCommUserRank(comm, &rank));
  require(ecclStreamCreate(&stream));

  double times[MODES][ROUNDS];
  double added[ROUNDS];
  double shares[ROUNDS];
  for (int round = 0; round < ROUNDS; round++) {
    for (int turn = 0; turn < MODES; turn++) {
      enum mode mode = (round + turn) % MODES;
      times[mode][round] = time_turn(mode, comm, stream);
    }
    added[round] = times[STREAMED][round] - times[BLOCKING][round];
    shares[round] = times[GROUPED][round] / times[BLOCKING][round];
  }
  if (rank == 0) {
    printf("%d all-reduces of %zu bytes, microseconds a call\n", CALLS, sizeof *inputs);
    printf("blocking                      %.3f\n", median(times[BLOCKING], ROUNDS));
    printf("streamed, waited for at once  %.3f  (adds %.3f)\n", median(times[STREAMED], ROUNDS),
           median(added, ROUNDS));
    printf("in one group                  %.3f  (%.2f of blocking)\n",
           median(times[GROUPED], ROUNDS), median(shares, ROUNDS));
  }
  require(ecclStreamDestroy(stream));
  require(ecclCommDestroy(comm));
  return EXIT_SUCCESS;
}
