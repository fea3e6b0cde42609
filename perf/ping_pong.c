/* Usage: eccl-ping-pong BYTES:ROUND_TRIPS...
 * Two ranks pass a message back and forth, as fi_pingpong does: between separate, registered send
 * and receive buffers that are not rewritten. Prints each size and its microseconds one way. */
#include "statistics.h"

#include <eccl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WARM_UP_TRIPS 10

struct player {
  ecclComm_t comm;
  int rank;
  char *out, *in;
  size_t bytes;
};

static _Noreturn void quit(const char *reason) {
  fprintf(stderr, "eccl-ping-pong: %s\n", reason);
  exit(EXIT_FAILURE);
}

static void check(ecclResult_t result) {
  if (result != ecclSuccess)
    quit(ecclGetLastError(NULL));
}

static void play(const struct player *player, size_t trips) {
  int peer = 1 - player->rank;
  for (size_t turn = 0; turn < 2 * trips; turn++)
    check(turn % 2 == (size_t)player->rank
              ? ecclSend(player->out, player->bytes, ecclUint8, peer, player->comm, NULL)
              : ecclRecv(player->in, player->bytes, ecclUint8, peer, player->comm, NULL));
}

static double time_one_way(struct player *player, size_t trips) {
  size_t bytes = player->bytes;
  void *memory = NULL;
  void *handle = NULL;
  if (posix_memalign(&memory, 4096, 2 * bytes) != 0)
    quit("out of memory");
  player->out = memset(memory, 1 + player->rank, 2 * bytes);
  player->in = player->out + bytes;
  check(ecclCommRegister(player->comm, memory, 2 * bytes, &handle));

  play(player, WARM_UP_TRIPS);
  double start = seconds_now();
  play(player, trips);
  double time = 1e6 * (seconds_now() - start) / (2 * (double)trips);

  for (size_t i = 0; i < bytes; i++)
    if (player->in[i] != 2 - player->rank)
      quit("a message arrived with the wrong contents");
  check(ecclCommDeregister(player->comm, handle));
  free(memory);
  return time;
}

int main(int argc, char **argv) {
  struct player player = {0};
  int ranks = 0;
  check(ecclCommInitFromEnv(&player.comm, NULL));
  check(ecclCommCount(player.comm, &ranks));
  check(ecclCommUserRank(player.comm, &player.rank));
  if (ranks != 2)
    quit("it needs two ranks");
  for (int i = 1; i < argc; i++) {
    char *rest = NULL;
    player.bytes = strtoul(argv[i], &rest, 10);
    size_t trips = *rest == ':' ? strtoul(rest + 1, &rest, 10) : 0;
    if (!player.bytes || !trips || *rest)
      quit("each argument must be BYTES:ROUND_TRIPS");
    double time = time_one_way(&player, trips);
    if (player.rank == 0)
      printf("%zu %.2f\n", player.bytes, time);
  }
  check(ecclCommDestroy(player.comm));
  return EXIT_SUCCESS;
}
