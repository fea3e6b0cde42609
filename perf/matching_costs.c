/* Measures how the cost of tag matching grows with the number of messages, and what posted receives
 * cost while nothing arrives. Run it under mpirun, on two ranks. */
#include "statistics.h"

#include <eccl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { FEW = 1000, MANY = 100000, ROUNDS = 7, IDLE_SECONDS = 4, MARKER_TAG = MANY };

static int rank;
static ecclComm_t comm;
static ecclStream_t stream;
static int values[MANY];

static void require(ecclResult_t result) {
  if (result != ecclSuccess)
    exit(EXIT_FAILURE); /* the library has logged the cause */
}

/* Rank 0 sends with rising tags, and rank 1 receives with falling ones. */
static void issue(int messages, int source) {
  require(ecclGroupStart());
  for (int i = 0; i < messages; i++)
    require(rank == 0 ? ecclSendTagged(&values[i], 1, ecclInt32, 1, i, comm, stream)
                      : ecclRecvTagged(&values[i], 1, ecclInt32, source, messages - 1 - i, NULL,
                                       comm, stream));
  require(ecclGroupEnd());
}

/* Rank `first` issues all its calls before the other issues any. The marker follows the messages
 * on their channel, so its receive makes them all unexpected. Returns microseconds a message. */
static double time_round(int messages, int first, int source) {
  int marker = 0;
  require(ecclBarrier(comm, NULL));
  double start = seconds_now();
  if (rank == first) {
    issue(messages, source);
    require(ecclSendTagged(&marker, 1, ecclInt32, 1 - rank, MARKER_TAG, comm, NULL));
  } else {
    require(ecclRecvTagged(&marker, 1, ecclInt32, 1 - rank, MARKER_TAG, NULL, comm, NULL));
    issue(messages, source);
  }
  require(ecclStreamSynchronize(stream));
  require(ecclBarrier(comm, NULL));
  return 1e6 * (seconds_now() - start) / messages;
}

static void compare(const char *name, int first, int source) {
  double few[ROUNDS];
  double many[ROUNDS];
  for (int round = 0; round < ROUNDS; round++) {
    time_round(FEW, first, source); /* refills the caches after the long round */
    few[round] = time_round(FEW, first, source);
    many[round] = time_round(MANY, first, source);
  }
  if (rank == 0)
    printf("%-28s %8.2f %8.2f %6.1f\n", name, median(few, ROUNDS), median(many, ROUNDS),
           median(many, ROUNDS) / median(few, ROUNDS));
}

static void time_idle_receives(void) {
  if (rank == 1) {
    issue(MANY, 0);
    sleep(1);
    clock_t start = clock();
    sleep(IDLE_SECONDS);
    printf("%d idle receives use %.1f%% of a core\n", MANY,
           100.0 * (double)(clock() - start) / CLOCKS_PER_SEC / IDLE_SECONDS);
  }
  require(ecclBarrier(comm, NULL));
  if (rank == 0)
    issue(MANY, 0);
  require(ecclStreamSynchronize(stream));
}

int main(void) {
  int ranks;
  require(ecclCommInitFromEnv(&comm, NULL));
  require(ecclCommUserRank(comm, &rank));
  require(ecclCommCount(comm, &ranks));
  require(ecclStreamCreate(&stream));
  if (ranks != 2) {
    fputs("matching-costs needs two ranks\n", stderr);
    return EXIT_FAILURE;
  }
  if (rank == 0)
    printf("%-28s %8d %8d %6s\n", "microseconds a message, of", FEW, MANY, "ratio");
  compare("receives first", 1, 0);
  compare("receives first, any source", 1, ECCL_ANY_SOURCE);
  compare("sends first", 0, 0);
  compare("sends first, any source", 0, ECCL_ANY_SOURCE);
  fflush(stdout);
  time_idle_receives();
  require(ecclStreamDestroy(stream));
  require(ecclCommDestroy(comm));
  return EXIT_SUCCESS;
}
