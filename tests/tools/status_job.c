/* Usage: status_job SCENARIO [NAME]. A job for test_status.py, whose last rank is the one at fault.
 * Each rank prints "ready", and the job goes on until it is killed. */
#include <eccl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { COUNT = 409600, FIRST_COLLECTIVES = 3, LATENESS_US = 3000 };

static float buffer[COUNT];

static void check(ecclResult_t result) {
  if (result != ecclSuccess)
    abort();
}

static ecclResult_t sum(size_t count, ecclComm_t comm) {
  return ecclAllReduce(buffer, buffer, count, ecclFloat32, ecclSum, comm, NULL);
}

static void misbehave(const char *scenario, ecclComm_t comm, ecclComm_t other) {
  if (strcmp(scenario, "stopped") == 0)
    raise(SIGSTOP);
  else if (strcmp(scenario, "dead") == 0)
    raise(SIGKILL);
  else if (strcmp(scenario, "left") == 0)
    check(ecclCommDestroy(comm));
  else if (strcmp(scenario, "elsewhere") == 0)
    ecclBarrier(other, NULL);
  while (strcmp(scenario, "slow") == 0) {
    usleep(LATENESS_US);
    check(sum(COUNT / 64, comm));
  }
}

static void behave(const char *scenario, ecclComm_t comm, int culprit) {
  while (strcmp(scenario, "slow") == 0)
    check(sum(COUNT / 64, comm));
  if (strcmp(scenario, "message") == 0)
    ecclRecv(buffer, 5, ecclFloat32, culprit, comm, NULL);
  else if (strcmp(scenario, "left") != 0)
    sum(COUNT, comm);
}

int main(int argc, char **argv) {
  alarm(120);
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  config.commName = argc > 2 ? argv[2] : "job";
  ecclComm_t comm = NULL;
  ecclComm_t other = NULL;
  int rank = 0;
  int size = 0;
  check(ecclCommInitFromEnv(&comm, &config));
  check(ecclCommUserRank(comm, &rank));
  check(ecclCommCount(comm, &size));
  for (int i = 0; i < FIRST_COLLECTIVES; i++)
    check(ecclBarrier(comm, NULL));
  config.commName = "other";
  if (strcmp(argv[1], "elsewhere") == 0)
    check(ecclCommSplit(comm, 0, rank, &other, &config));
  puts("ready");
  fflush(stdout);
  if (rank == size - 1)
    misbehave(argv[1], comm, other);
  else
    behave(argv[1], comm, size - 1);
  pause();
}
