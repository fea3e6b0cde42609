/* A job that loses a rank, shrinks, admits a replacement and finishes with the right answer.
 *
 * The ranks add up the numbers below STEPS * STEP_LENGTH, a step at a time. Launchers end a job
 * when one rank dies, so this program starts its own ranks: run it without mpirun. */
#include <eccl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { RANKS = 4, STEPS = 10, STEP_LENGTH = 1000, KILLED_RANK = 0, KILL_STEP = 6 };

/* Everything that a rank needs in order to resume. */
struct state {
  int64_t step, total;
};

/* The pipe stands in for a scheduler that starts a process and gives it an id. */
static int id_pipe[2];

static void check(ecclResult_t result) {
  if (result != ecclSuccess) {
    fprintf(stderr, "%s\n", ecclGetLastError(NULL));
    exit(EXIT_FAILURE);
  }
}

static int rank_in(ecclComm_t comm) {
  int rank = 0;
  check(ecclCommUserRank(comm, &rank));
  return rank;
}

static void send_id(const ecclUniqueId *id) {
  if (write(id_pipe[1], id, sizeof *id) != sizeof *id)
    exit(EXIT_FAILURE);
}

static ecclUniqueId receive_id(void) {
  ecclUniqueId id;
  if (read(id_pipe[0], &id, sizeof id) != sizeof id)
    exit(EXIT_FAILURE);
  return id;
}

/* A call that fails leaves its result undefined, so the state changes only after a success. */
static ecclResult_t take_step(struct state *state, ecclComm_t comm) {
  int64_t sum = 0;
  for (int i = rank_in(comm); i < STEP_LENGTH; i += RANKS)
    sum += state->step * STEP_LENGTH + i;
  ecclResult_t result = ecclAllReduce(&sum, &sum, 1, ecclInt64, ecclSum, comm, NULL);
  if (result == ecclSuccess)
    *state = (struct state){state->step + 1, state->total + sum};
  return result;
}

/* The last call may have succeeded on only some ranks, and a new rank has no state yet. Both
 * numbers only grow, so their maximum is the state of the rank that has got furthest. */
static void synchronize_state(struct state *state, ecclComm_t comm) {
  check(ecclAllReduce(state, state, 2, ecclInt64, ecclMax, comm, NULL));
}

/* A shrink fails if a dead rank is missing from its list, so get the list again and retry. After a
 * broken connection the list is empty, and the shrink only reconnects the ranks. */
static ecclComm_t shrink(ecclComm_t comm) {
  ecclComm_t smaller = NULL;
  ecclResult_t result = ecclRemoteError;
  for (int tries = 0; result == ecclRemoteError && tries < RANKS; tries++) {
    int dead[RANKS];
    int count = 0;
    check(ecclCommGetFailedRanks(comm, dead, RANKS, &count));
    result = ecclCommShrink(comm, dead, count, &smaller, NULL, ECCL_SHRINK_ABORT);
  }
  check(result);
  check(ecclCommDestroy(comm));
  return smaller;
}

static ecclComm_t admit_replacement(ecclComm_t comm) {
  int ranks = 0;
  check(ecclCommCount(comm, &ranks));
  if (ranks == RANKS)
    return comm;
  ecclUniqueId id;
  ecclComm_t larger = NULL;
  int makes_id = rank_in(comm) == 0;
  if (makes_id) {
    check(ecclCommGetUniqueId(comm, &id));
    send_id(&id);
  }
  check(ecclCommGrow(comm, RANKS, makes_id ? &id : NULL, -1, &larger, NULL));
  check(ecclCommDestroy(comm));
  return larger;
}

static int work(struct state state, ecclComm_t comm, int will_be_killed) {
  while (state.step < STEPS) {
    if (will_be_killed && state.step == KILL_STEP)
      raise(SIGKILL);
    ecclResult_t result = take_step(&state, comm);
    if (result == ecclRemoteError) {
      printf("rank %d: %s\n", rank_in(comm), ecclGetLastError(comm));
      comm = admit_replacement(shrink(comm));
      synchronize_state(&state, comm);
    } else {
      check(result);
    }
  }
  int64_t numbers = (int64_t)STEPS * STEP_LENGTH;
  printf("rank %d: the total is %lld\n", rank_in(comm), (long long)state.total);
  check(ecclCommDestroy(comm));
  return state.total == numbers * (numbers - 1) / 2 ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int run_original(int rank) {
  ecclUniqueId id;
  ecclComm_t comm = NULL;
  if (rank == 0) {
    check(ecclGetUniqueId(&id));
    for (int i = 1; i < RANKS; i++)
      send_id(&id);
  } else {
    id = receive_id();
  }
  check(ecclCommInitRank(&comm, RANKS, id, rank));
  return work((struct state){0}, comm, rank == KILLED_RANK);
}

static int run_replacement(int rank) {
  ecclUniqueId id = receive_id();
  ecclComm_t comm = NULL;
  struct state state = {0};
  check(ecclCommGrow(NULL, RANKS, &id, rank, &comm, NULL));
  synchronize_state(&state, comm);
  return work(state, comm, 0);
}

static void start(int (*run)(int rank), int rank) {
  pid_t child = fork();
  if (child <= 0)
    exit(child ? EXIT_FAILURE : run(rank));
}

int main(void) {
  if (pipe(id_pipe) != 0)
    return EXIT_FAILURE;
  for (int rank = 0; rank < RANKS; rank++)
    start(run_original, rank);
  int finished = 0;
  for (int status = 0; wait(&status) > 0;) {
    /* The survivors keep their order and are renumbered from 0, so the highest rank is free. */
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)
      start(run_replacement, RANKS - 1);
    finished += status == 0;
  }
  printf("%d of %d ranks have the right answer\n", finished, RANKS);
  return finished == RANKS ? EXIT_SUCCESS : EXIT_FAILURE;
}
