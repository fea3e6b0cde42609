/* Usage: eccl-ping-pong BYTES:ROUND_TRIPS...
 * Two ranks pass a message back and forth, as fi_pingpong does: between separate, registered send
 * and receive buffers that are not rewritten. Prints each size and its microseconds one way. */
#include "statistics.h"

#include <eccl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WARM_UP_TRIPS 10

struct ping_pong {
  ecclComm_t comm;
  int rank;
  char *send, *recv;
  size_t bytes;
};

static _Noreturn void fail(const char *reason) {
  fprintf(stderr, "eccl-ping-pong: %s\n", reason);
  exit(EXIT_FAILURE);
}

static void check(ecclResult_t result) {
  if (result != ecclSuccess)
    fail(ecclGetLastError(NULL));
}

static void run_round_trips(const struct ping_pong *ping_pong, size_t trips) {
  int peer = 1 - ping_pong->rank;
  for (size_t turn = 0; turn < 2 * trips; turn++)
    check(
        turn % 2 == (size_t)ping_pong->rank
            ? ecclSend(ping_pong->send, ping_pong->bytes, ecclUint8, peer, ping_pong->comm, NULL)
            : ecclRecv(ping_pong->recv, ping_pong->bytes, ecclUint8, peer, ping_pong->comm, NULL));
}

static double time_one_way(struct ping_pong *ping_pong, size_t trips) {
  size_t bytes = ping_pong->bytes;
  void *memory = NULL;
  void *handle = NULL;
  if (posix_memalign(&memory, 4096, 2 * bytes) != 0)
    fail("out of memory");
  ping_pong->send = memset(memory, 1 + ping_pong->rank, 2 * bytes);
  ping_pong->recv = ping_pong->send + bytes;
  check(ecclCommRegister(ping_pong->comm, memory, 2 * bytes, &handle));

  run_round_trips(ping_pong, WARM_UP_TRIPS);
  double start = seconds_now();
  run_round_trips(ping_pong, trips);
  double time = 1e6 * (seconds_now() - start) / (2 * (double)trips);

  for (size_t i = 0; i < bytes; i++)
    if (ping_pong->recv[i] != 2 - ping_pong->rank)
      fail("a message arrived with the wrong contents");
  check(ecclCommDeregister(ping_pong->comm, handle));
  free(memory);
  return time;
}

int main(int argc, char **argv) {
  struct ping_pong ping_pong = {0};
  int ranks = 0;
  check(ecclCommInitFromEnv(&ping_pong.comm, NULL));
  check(ecclCommCount(ping_pong.comm, &ranks));
  check(ecclCommUserRank(ping_pong.comm, &ping_pong.rank));
  if (ranks != 2)
    fail("start exactly two ranks");
  for (int i = 1; i < argc; i++) {
    char *rest = NULL;
    ping_pong.bytes = strtoul(argv[i], &rest, 10);
    size_t trips = *rest == ':' ? strtoul(rest + 1, &rest, 10) : 0;
    if (!ping_pong.bytes || !trips || *rest)
      fail("each argument must be BYTES:ROUND_TRIPS");
    double time = time_one_way(&ping_pong, trips);
    if (ping_pong.rank == 0)
      printf("%zu %.2f\n", ping_pong.bytes, time);
  }
  check(ecclCommDestroy(ping_pong.comm));
  return EXIT_SUCCESS;
}
