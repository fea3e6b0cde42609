/* Each measurement grows its round trips until they take long enough to time, so that a slow link
 * takes little longer to test than a fast one. */
#include "link.h"

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define REPEATS 5
#define LATENCY_BATCH_SECONDS 1e-3
#define BANDWIDTH_MESSAGE_SECONDS 25e-3
#define MAX_WORDS ((size_t)1 << 19)

struct measurement {
  ecclComm_t pair;
  int rank;
  ecclResult_t result; /* the first failure */
};

static uint64_t outgoing[MAX_WORDS];
static uint64_t incoming[MAX_WORDS];

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static uint64_t word_at(size_t index, int rank) {
  return (2 * index + (size_t)rank + 1) * UINT64_C(0x9e3779b97f4a7c15);
}

static double max_over_pair(struct measurement *measurement, double value) {
  if (!measurement->result)
    measurement->result =
        ecclAllReduce(&value, &value, 1, ecclDouble, ecclMax, measurement->pair, NULL);
  return value;
}

/* Both ranks return rank 0's time, because the round trips begin and end on rank 0. */
static double time_trips(struct measurement *measurement, size_t words, int trips) {
  int peer = 1 - measurement->rank;
  double start = now();
  for (int leg = 0; leg < 2 * trips && !measurement->result; leg++)
    measurement->result =
        leg % 2 == measurement->rank
            ? ecclSend(outgoing, words, ecclUint64, peer, measurement->pair, NULL)
            : ecclRecv(incoming, words, ecclUint64, peer, measurement->pair, NULL);
  return max_over_pair(measurement, measurement->rank == 0 ? now() - start : 0);
}

/* Other load can only slow a link down, so the best time is the most accurate. */
static double best_time_one_way(struct measurement *measurement, size_t words, int trips) {
  double best = time_trips(measurement, words, trips);
  for (int repeat = 1; repeat < REPEATS; repeat++) {
    double seconds = time_trips(measurement, words, trips);
    best = seconds < best ? seconds : best;
  }
  return best / (2 * trips);
}

static double measure_latency(struct measurement *measurement) {
  int trips = 4;
  while (time_trips(measurement, 1, trips) < LATENCY_BATCH_SECONDS && !measurement->result)
    trips *= 2;
  return best_time_one_way(measurement, 1, trips);
}

/* Sets `words` to the length of the last message. */
static double measure_bandwidth(struct measurement *measurement, size_t *words) {
  for (*words = MAX_WORDS / 16;; *words *= 4) {
    double seconds = best_time_one_way(measurement, *words, 1);
    if (*words == MAX_WORDS || seconds > BANDWIDTH_MESSAGE_SECONDS)
      return (double)(*words * sizeof *outgoing) / seconds;
  }
}

void link_measure(struct link *link, ecclComm_t pair, int timeout_ms) {
  struct measurement measurement = {.pair = pair};
  measurement.result = ecclCommUserRank(pair, &measurement.rank);
  for (size_t i = 0; i < MAX_WORDS; i++) {
    outgoing[i] = word_at(i, measurement.rank);
    incoming[i] = 0;
  }
  /* Waits for the peer, which may still be busy with another link. */
  max_over_pair(&measurement, 0);
  if (!measurement.result)
    measurement.result = ecclCommSetTimeout(pair, timeout_ms);

  link->seconds_one_way = measure_latency(&measurement);
  size_t words = 0;
  link->bytes_per_second = measure_bandwidth(&measurement, &words);

  bool is_wrong = false;
  for (size_t i = 0; i < words; i++)
    is_wrong |= incoming[i] != word_at(i, 1 - measurement.rank);
  link->state = max_over_pair(&measurement, is_wrong) > 0 ? LINK_CORRUPTS : LINK_WORKS;
  if (measurement.result)
    link_fail(link, measurement.result);
}

void link_fail(struct link *link, ecclResult_t failure) {
  link->state = LINK_FAILED;
  link->failure = failure;
}
