/* Who may join at ECCL_COMM_ID: one run, one process for each rank, and without a token one user.
 */
#include "cluster/helpers.h"
#include "cluster/internals.h"

#include <netinet/in.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WAITING, FINISHED };
enum { NOBODY = 65534 };

static void set_rank_and_size(int rank, int ranks) {
  set_number("RANK", "", rank);
  set_number("WORLD_SIZE", "", ranks);
}

static int mark_once(void *has_marked) {
  if (!*(bool *)has_marked)
    mark(WAITING);
  *(bool *)has_marked = true;
  return 0;
}

/* Marks WAITING once it waits for the other ranks. */
static ecclResult_t join_and_mark(ecclComm_t *comm) {
  static bool has_marked;
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  config.idle = mark_once;
  config.idleArg = &has_marked;
  has_marked = false;
  return ecclCommInitFromEnv(comm, &config);
}

static void run_job(bool marks) {
  ecclComm_t comm;
  SUCCEEDS(marks ? join_and_mark(&comm) : ecclCommInitFromEnv(&comm, NULL));
  check_all_reduce(comm);
  leave(comm);
}

/* A refused rank would keep trying for seconds; the short timeout prevents that. */
static void expect_to_be_refused(const char *text) {
  ecclComm_t comm;
  set_variable("ECCL_TIMEOUT", "0.01");
  RETURNS(ecclInvalidUsage, ecclCommInitFromEnv(&comm, NULL));
  CHECK_CONTAINS(ecclGetLastError(NULL), text);
  set_variable("ECCL_TIMEOUT", NULL);
}

/* ---- Runs ---- */

static const struct {
  const char *rank, *size; /* variables */
  const char *run, *earlier_run;
  const char *on_second_host; /* what may differ within a run */
} launches[] = {
    {"SLURM_PROCID", "SLURM_NTASKS", "SLURM_JOB_ID=8 SLURM_STEP_ID=0", "SLURM_JOB_ID=7", ""},
    {"SLURM_PROCID", "SLURM_NTASKS", "SLURM_JOB_ID=8 SLURM_STEP_ID=1", "SLURM_STEP_ID=0", ""},
    {"SLURM_PROCID", "SLURM_NTASKS", "SLURM_JOB_ID=1 SLURM_STEP_ID=11",
     "SLURM_JOB_ID=11 SLURM_STEP_ID=1", ""},
    {"SLURM_PROCID", "SLURM_NTASKS", "SLURM_JOB_ID=8 SLURM_STEP_ID=0 SLURM_RESTART_COUNT=2",
     "SLURM_RESTART_COUNT=1", ""},
    {"PMI_RANK", "PMI_SIZE", "PMI_JOBID=8.1", "PMI_JOBID=8.0", ""},
    {"PMI_RANK", "PMI_SIZE", "I_MPI_HYDRA_UUID=b", "I_MPI_HYDRA_UUID=a", "PMI_JOBID=8.1"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_MCA_orte_precondition_transports=b",
     "OMPI_MCA_orte_precondition_transports=a", ""},
    {"RANK", "WORLD_SIZE", "TORCHELASTIC_RUN_ID=b", "TORCHELASTIC_RUN_ID=a",
     "TORCHELASTIC_RESTART_COUNT=1 SLURM_PROCID=0 SLURM_JOB_ID=8 SLURM_STEP_ID=1"},
    {"RANK", "WORLD_SIZE", "ECCL_TOKEN=b", "ECCL_TOKEN=a",
     "TORCHELASTIC_RUN_ID=none SLURM_PROCID=0 SLURM_JOB_ID=8 SLURM_STEP_ID=1"},
};

/* The last process is from the earlier run, and gets to rank 0 before the real rank 1 does. */
static void a_rank_of_an_earlier_run_is_refused_and_does_no_harm(void) {
  for (int i = 0; i < (int)LENGTH(launches); i++) {
    set_comm_id();
    describe("%s", launches[i].run);
    set_variable("ECCL_TOKEN", "the same for every run");
    set_number(launches[i].rank, "", my_rank > 0);
    set_number(launches[i].size, "", 2);
    change_variables(launches[i].run, true);
    change_variables(launches[i].on_second_host, my_rank == 1);
    if (my_rank == 2) {
      change_variables(launches[i].earlier_run, true);
      await_marks(WAITING, i + 1);
      expect_to_be_refused("another run");
      mark(FINISHED);
    } else {
      await_marks(FINISHED, my_rank == 1 ? i + 1 : 0);
      run_job(my_rank == 0);
    }
    job_barrier();
    set_variable(launches[i].rank, NULL);
    set_variable(launches[i].size, NULL);
    change_variables(launches[i].run, false);
    change_variables(launches[i].on_second_host, false);
  }
}

static void a_rank_of_an_earlier_run_does_not_wait_for_its_timeout(void) {
  set_comm_id();
  set_rank_and_size(my_rank > 0, 2);
  set_variable("TORCHELASTIC_RUN_ID", my_rank == 2 ? "earlier" : "later");
  ecclComm_t comm;
  if (my_rank == 2) {
    RETURNS(ecclInvalidUsage, ecclCommInitFromEnv(&comm, NULL));
    CHECK_CONTAINS(ecclGetLastError(NULL), "another run");
    mark(FINISHED);
    return;
  }
  await_marks(FINISHED, my_rank);
  run_job(false);
}

static int cancel_when_finished(void *has_marked) {
  mark_once(has_marked);
  return marks(FINISHED) == rank_count - 1;
}

/* The leftover has the port first, and the new run's ranks reach it before their own rank 0 starts.
 */
static void a_leftover_rank_0_does_not_stop_the_next_run(void) {
  set_comm_id();
  int ranks = rank_count - 1;
  set_rank_and_size(my_rank % ranks, ranks);
  set_variable("TORCHELASTIC_RUN_ID", my_rank == ranks ? "earlier" : "later");
  if (my_rank == ranks) {
    ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
    config.idle = cancel_when_finished;
    config.idleArg = &(bool){false};
    ecclComm_t comm;
    RETURNS(ecclInvalidUsage, ecclCommInitFromEnv(&comm, &config));
    CHECK_CONTAINS(ecclGetLastError(NULL), "cancelled");
    return;
  }
  await_marks(WAITING, my_rank == 0 ? ranks : 1);
  run_job(true);
  for (int i = 0; i < 3; i++)
    run_job(false);
  mark(FINISHED);
}

/* As with `srun -n 1 program 0 & srun -n 1 program 1`. */
static void processes_that_are_launched_alone_can_join(void) {
  set_comm_id();
  change_variables("SLURM_PROCID=0 SLURM_NTASKS=1 SLURM_JOB_ID=8", true);
  set_number("SLURM_STEP_ID", "", my_rank);
  ecclComm_t comm;
  SUCCEEDS(ecclCommInitRank(&comm, rank_count, make_id(), my_rank));
  check_all_reduce(comm);
  leave(comm);
}

/* ---- Ranks ---- */

static void a_duplicate_of_a_running_rank_is_refused(void) {
  set_comm_id();
  set_rank_and_size(my_rank % 2, 2);
  ecclComm_t comm = NULL;
  if (my_rank < 2) {
    /* The second communicator keeps the rank when the first is gone. */
    ecclComm_t first;
    SUCCEEDS(ecclCommInitFromEnv(&first, NULL));
    SUCCEEDS(ecclCommInitFromEnv(&comm, NULL));
    leave(first);
  }
  job_barrier();
  if (my_rank >= 2) {
    RETURNS(ecclInvalidUsage, ecclCommInitFromEnv(&comm, NULL));
    CHECK_CONTAINS(ecclGetLastError(NULL),
                   my_rank % 2 ? "rank 1 joined twice" : "rank 0 joined twice");
  }
  job_barrier();
  if (my_rank < 2) {
    check_all_reduce(comm);
    leave(comm);
    run_job(false);
  }
}

static void a_rank_is_free_once_its_communicator_is_destroyed(void) {
  set_comm_id();
  set_rank_and_size(my_rank % 2, 2);
  await_marks(FINISHED, my_rank < 2 ? 0 : 2);
  run_job(false);
  mark(FINISHED);
  job_barrier();
}

static int pause_until_job_runs(void *has_marked) {
  mark_once(has_marked);
  await_marks(FINISHED, 2);
  return 0;
}

static void a_duplicate_that_misses_the_start_is_refused(void) {
  set_comm_id();
  set_rank_and_size(my_rank > 0, 2);
  ecclComm_t comm;
  if (my_rank == 2) {
    ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
    config.idle = pause_until_job_runs;
    config.idleArg = &(bool){false};
    RETURNS(ecclInvalidUsage, ecclCommInitFromEnv(&comm, &config));
    CHECK_CONTAINS(ecclGetLastError(NULL), "rank 1 joined twice");
    job_barrier();
    return;
  }
  await_marks(WAITING, 1);
  SUCCEEDS(ecclCommInitFromEnv(&comm, NULL));
  mark(FINISHED);
  check_all_reduce(comm);
  leave_together(comm);
}

/* ---- Tokens and users ---- */

/* Only ids are made, so nothing is sent to these addresses. */
static void only_loopback_may_go_without_a_token(void) {
  static const char *const addresses[] = {"192.0.2.1:4000", "[2001:db8::1]:4000", "0.0.0.0:4000"};
  static const char *const tokens[] = {NULL, "", " \t"};
  ecclUniqueId id;
  for (size_t i = 0; i < LENGTH(addresses) * LENGTH(tokens); i++) {
    set_variable("ECCL_COMM_ID", addresses[i / LENGTH(tokens)]);
    set_variable("ECCL_TOKEN", tokens[i % LENGTH(tokens)]);
    RETURNS(ecclInvalidUsage, ecclGetUniqueId(&id));
    CHECK_CONTAINS(ecclGetLastError(NULL), "export ECCL_TOKEN=$(od ");
    set_variable("ECCL_TOKEN", "15-characters..");
    RETURNS(ecclInvalidUsage, ecclGetUniqueId(&id));
    CHECK_CONTAINS(ecclGetLastError(NULL), "at least 16 characters");
    set_variable("ECCL_TOKEN", "16-characters...");
    SUCCEEDS(ecclGetUniqueId(&id));
  }
  set_variable("ECCL_TOKEN", NULL);
  static const char *const loopback[] = {"localhost:4000", "127.0.0.2:4000", "[::1]:4000"};
  for (size_t i = 0; i < LENGTH(loopback); i++) {
    set_variable("ECCL_COMM_ID", loopback[i]);
    SUCCEEDS(ecclGetUniqueId(&id));
  }
}

static void switch_user(uid_t user) {
  CHECK_EQUAL(seteuid(user), 0);
  /* A change of user takes away what the sanitizers need of /proc. */
  CHECK_EQUAL(prctl(PR_SET_DUMPABLE, 1), 0);
}

static void another_user_cannot_join(void) {
  set_comm_id();
  set_rank_and_size(my_rank > 0, 2);
  if (my_rank == 2) {
    switch_user(NOBODY);
    await_marks(WAITING, 1);
    expect_to_be_refused("another user");
    /* The root must not rely on the client's own check. */
    set_variable("ECCL_TIMEOUT", "0.01");
    expect_init_failure(ecclInvalidUsage, "the job at ECCL_COMM_ID", 2,
                        id_without_user_check(make_id()), 1);
    /* Nor may another user fail the job by a wrong version. */
    CHECK(send_hello_of_next_release(make_id(), 1, 2));
    switch_user(0);
    mark(FINISHED);
    return;
  }
  await_marks(FINISHED, my_rank);
  run_job(my_rank == 0);
}

/* The other user's root would accept anyone, so the client must check. */
static void a_rank_does_not_join_another_user(void) {
  set_comm_id();
  set_rank_and_size(1, 2);
  ecclComm_t comm;
  if (my_rank == 1) {
    RETURNS(ecclInvalidUsage, ecclCommInitFromEnv(&comm, NULL));
    CHECK_CONTAINS(ecclGetLastError(NULL), "belongs to another user");
  }
  /* That has not disturbed the other user's job. */
  switch_user(NOBODY);
  SUCCEEDS(ecclCommInitRank(&comm, 2, id_without_user_check(make_id()), my_rank));
  leave_together(comm);
  switch_user(0);
}

static void users_who_share_a_token_can_join(void) {
  set_comm_id();
  set_rank_and_size(my_rank, 2);
  set_variable("ECCL_TOKEN", "a-secret-of-the-job");
  switch_user(my_rank == 0 ? NOBODY : 0);
  run_job(false);
  switch_user(0);
}

/* A peer that mapped the pool could read the payloads of the process's other jobs. */
static void different_users_share_no_memory(void) {
  set_comm_id();
  set_variable("ECCL_TOKEN", "a-secret-of-the-job");
  switch_user(my_rank == 0 ? NOBODY : 0);
  ecclComm_t comm;
  int hosts = 0;
  SUCCEEDS(ecclCommInitRank(&comm, rank_count, make_id(), my_rank));
  check_all_reduce(comm);
  SUCCEEDS(ecclCommHostCount(comm, &hosts));
  CHECK_EQUAL(hosts, 2);
  leave_together(comm);
  switch_user(0);
}

static const char *check_listeners(void) {
  int listeners[4];
  for (int i = find_listeners(listeners, LENGTH(listeners)); i-- > 0;) {
    struct sockaddr_in address = {0};
    /* The root's thread closes its listener only after this has returned. */
    CHECK_EQUAL(
        getsockname(listeners[i], (struct sockaddr *)&address, &(socklen_t){sizeof address}), 0);
    CHECK(address.sin_family == AF_UNIX || address.sin_addr.s_addr == htonl(INADDR_LOOPBACK));
  }
  return NULL;
}

/* With this many ranks, some are children of other ranks, which then have listeners too. */
static void a_large_start_without_a_token_stays_on_loopback(void) {
  enum { RANKS = 35 };
  set_comm_id();
  set_variable("ECCL_SOCKET_IFNAME", NULL);
  for (int rank = 0; rank < RANKS; rank++) {
    if (fork_dependent())
      continue;
    const char *text;
    SUCCEEDS(join_without_comm(make_id(), rank, RANKS, 0, check_listeners, &text));
    _exit(EXIT_SUCCESS);
  }
  for (int rank = 0, status; rank < RANKS; rank++)
    CHECK(wait(&status) > 0 && status == 0);
}

int main(int argc, char **argv) {
  bool lacks_root = geteuid() != 0;
  const struct test_case cases[] = {
      CASE(a_rank_of_an_earlier_run_is_refused_and_does_no_harm, .ranks = 3),
      CASE(a_rank_of_an_earlier_run_does_not_wait_for_its_timeout, .ranks = 3),
      CASE(a_leftover_rank_0_does_not_stop_the_next_run, .ranks = 5),
      CASE(processes_that_are_launched_alone_can_join, .ranks = 2),
      CASE(a_duplicate_of_a_running_rank_is_refused, .ranks = 4),
      CASE(a_rank_is_free_once_its_communicator_is_destroyed, .ranks = 4),
      CASE(a_duplicate_that_misses_the_start_is_refused, .ranks = 3),
      CASE(only_loopback_may_go_without_a_token, .ranks = 1),
      CASE(another_user_cannot_join, .ranks = 3, .skip = lacks_root),
      CASE(a_rank_does_not_join_another_user, .ranks = 2, .skip = lacks_root),
      CASE(users_who_share_a_token_can_join, .ranks = 2, .skip = lacks_root),
      CASE(different_users_share_no_memory, .ranks = 3, .skip = lacks_root),
      CASE(a_large_start_without_a_token_stays_on_loopback, .ranks = 1),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
