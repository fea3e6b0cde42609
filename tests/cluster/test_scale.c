/* Jobs large enough for a tree, under `ulimit -n 1024`. Each case's one process starts the ranks.
 * SCALE_RANKS in the environment changes the size of the largest. */
#include "cluster/internals.h"
#include "cluster/launch.h"

#include <signal.h>
#include <unistd.h>

enum {
  MANY = SANITIZED ? 40 : 256,
  /* More than a process has descriptors, and three levels deep. */
  MOST = SANITIZED ? 40 : 1100,
  /* The first rank to join has children, and the last rank is one of them. */
  TREE = 40,
  /* Connections within a subgroup and to log n other ranks, and the listeners. */
  MOST_SOCKETS = 32
};

static struct { _Atomic double time_of_death, last_told; } * shared;

static int size, victim = NOBODY;

static void launch_and_time(void (*body)(int rank), int ranks) {
  double start = seconds_now();
  size = ranks;
  launch(body, (struct launch){ranks, .victim = NOBODY});
  fprintf(stderr, "%d ranks took %.2f s\n", ranks, seconds_now() - start);
}

static void check_long_all_reduce(ecclComm_t comm, int rank) {
  enum { COUNT = 64 * 1024 };
  static int values[COUNT];
  for (int i = 0; i < COUNT; i++)
    values[i] = rank + i;
  SUCCEEDS(ecclAllReduce(values, values, COUNT, ecclInt32, ecclSum, comm, NULL));
  for (int i = 0; i < COUNT; i++)
    CHECK_EQUAL(values[i], size * (size - 1) / 2 + size * i);
}

static void reduce_and_destroy(int rank) {
  ecclComm_t comm;
  SUCCEEDS(ecclCommInitRank(&comm, size, launched_id(), rank));
  check_all_reduce(comm);
  check_long_all_reduce(comm, rank);
  EVENTUALLY(count_sockets() <= MOST_SOCKETS);
  /* No rank leaves before all have counted, since that would close connections. */
  check_all_reduce(comm);
  leave(comm);
}

static void many_ranks_start_reduce_and_leave_over_shm(void) {
  set_variable("ECCL_TRANSPORT", "shm");
  launch_and_time(reduce_and_destroy, MANY);
}

static void many_ranks_start_reduce_and_leave_over_tcp(void) {
  set_variable("ECCL_TRANSPORT", "tcp");
  launch_and_time(reduce_and_destroy, MANY);
}

static void exchange_peer_infos(int rank) {
  const char *text;
  if (join_without_comm(launched_id(), rank, size, 0, NULL, &text) != ecclSuccess)
    FAIL("rank %d: %s", rank, text);
}

static void more_ranks_than_descriptors_join(void) {
  const char *wanted = getenv("SCALE_RANKS");
  launch_and_time(exchange_peer_infos, wanted ? (int)strtol(wanted, NULL, 10) : MOST);
}

static void check_victim_is_named(const char *text) {
  char name[32];
  snprintf(name, sizeof name, "rank %d (pid", victim);
  CHECK_CONTAINS(text, name);
}

static void *kill_when_all_wait(void *unused) {
  await_marks(ARRIVED, TREE);
  shared->time_of_death = seconds_now();
  kill(getpid(), SIGKILL);
  return unused;
}

/* The ranks arrive in their order. One more is expected, so all are still waiting. */
static void wait_for_the_death(int rank) {
  ecclComm_t comm;
  if (rank == victim)
    start_thread(kill_when_all_wait, NULL);
  await_marks(ARRIVED, rank);
  RETURNS(ecclRemoteError, join_with_callback(&comm, TREE + 1, launched_id(), rank, mark_arrival));
  shared->last_told = seconds_now();
  check_victim_is_named(ecclGetLastError(NULL));
}

static void kill_in_tree(int rank) {
  shared = allocate_shared(sizeof *shared);
  victim = rank;
  launch(wait_for_the_death, (struct launch){TREE, .id_creator = 5, victim});
  fprintf(stderr, "the last rank knew after %.2f s\n", shared->last_told - shared->time_of_death);
}

static void the_death_of_a_parent_is_named(void) {
  kill_in_tree(0);
}

static void the_death_of_a_leaf_is_named(void) {
  kill_in_tree(TREE - 1);
}

static void the_death_of_the_ids_creator_is_named(void) {
  kill_in_tree(5);
}

static const char *stall(void) {
  raise(SIGSTOP);
  return NULL;
}

/* Only the last rank has a timeout. It joins last, and stalls once all have joined. */
static void wait_for_the_stall(int rank) {
  const char *text;
  if (rank == victim) {
    await_marks(ARRIVED, TREE - 1);
    join_without_comm(launched_id(), rank, TREE, 1000, stall, &text);
  }
  mark_arrival();
  RETURNS(ecclTimeout, join_without_comm(launched_id(), rank, TREE, 0, NULL, &text));
  CHECK_CONTAINS(text, "joined and then stalled");
  check_victim_is_named(text);
}

static void a_stalled_rank_is_named(void) {
  victim = TREE - 1;
  launch(wait_for_the_stall, (struct launch){TREE, .victim = victim});
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(many_ranks_start_reduce_and_leave_over_shm, .ranks = 1),
      CASE(many_ranks_start_reduce_and_leave_over_tcp, .ranks = 1),
      CASE(more_ranks_than_descriptors_join, .ranks = 1),
      CASE(the_death_of_a_parent_is_named, .ranks = 1),
      CASE(the_death_of_a_leaf_is_named, .ranks = 1),
      CASE(the_death_of_the_ids_creator_is_named, .ranks = 1),
      CASE(a_stalled_rank_is_named, .ranks = 1),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
