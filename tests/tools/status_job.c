/* Usage: status_job SCENARIO [NAME]. A job for test_status.py, whose last rank is the one at fault.
 * Each rank prints "ready", and the job goes on until it is killed.
 * `status_job ask TIMES` sends queries instead. */
#include <eccl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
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

/* Each query is given up at once, without waiting for the ranks that do not answer. */
static int ask(long times) {
  for (; times > 0; times--) {
    pid_t asker = fork();
    if (asker == 0)
      _exit(ecclWriteJobStatus(STDOUT_FILENO, 0));
    usleep(LATENESS_US);
    if (asker < 0 || kill(asker, SIGKILL) != 0 || waitpid(asker, NULL, 0) != asker)
      return 1;
  }
  return 0;
}

int main(int argc, char **argv) {
  alarm(120);
  if (strcmp(argv[1], "ask") == 0)
    return ask(strtol(argv[2], NULL, 10));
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
  if (strcmp(argv[1], "stopped") == 0) /* connects all pairs */
    check(ecclAlltoAll(buffer, buffer + COUNT / 2, COUNT / 2 / (size_t)size, ecclFloat32, comm,
                       NULL));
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
