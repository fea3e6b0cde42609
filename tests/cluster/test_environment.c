/* Ranks that find each other through variables: ECCL_COMM_ID, and those of launchers. */
#include "cluster/helpers.h"
#include "cluster/internals.h"

#include <netinet/in.h>

static void join_and_reduce(ecclUniqueId id) {
  ecclComm_t comm;
  SUCCEEDS(ecclCommInitRank(&comm, rank_count, id, my_rank));
  check_all_reduce(comm);
  leave(comm);
}

static int mark_waiting(void *unused) {
  (void)unused;
  mark(my_rank);
  return 0;
}

static void join_while_marking(void) {
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  config.idle = mark_waiting;
  ecclComm_t comm;
  SUCCEEDS(ecclCommInitRankConfig(&comm, rank_count, make_id(), my_rank, &config));
  check_all_reduce(comm);
  leave(comm);
}

static void ranks_may_start_before_rank_0(void) {
  set_comm_id();
  for (int rank = 1; my_rank == 0 && rank < rank_count; rank++)
    await_marks(rank, 20);
  join_while_marking();
}

static void one_address_serves_communicators_in_a_row(void) {
  set_number("ECCL_COMM_ID", "localhost:", reserve_port());
  set_variable("ECCL_TOKEN", "open sesame");
  for (int i = 0; i < 10; i++)
    join_and_reduce(i % 2 ? make_id() : shared_id());
}

static void the_address_serves_again_after_a_failure(void) {
  set_comm_id();
  /* The failed root stays for the third rank, which never comes. */
  set_variable("ECCL_TIMEOUT", my_rank == 1 ? "0.1" : NULL);
  ecclComm_t comm;
  await_marks(ARRIVED, my_rank);
  RETURNS(ecclTimeout, join_with_callback(&comm, 3, make_id(), my_rank, mark_arrival));
  set_variable("ECCL_TIMEOUT", NULL);
  /* Rank 1 comes back to the failed root, and must wait for the next. */
  if (my_rank == 0)
    await_marks(1, 20);
  join_while_marking();
}

static void an_absent_rank_0_is_named(void) {
  set_comm_id();
  set_variable("ECCL_TIMEOUT", "0.01");
  expect_init_failure(ecclTimeout, "rank 0 never arrived", 2, make_id(), 1);
  CHECK_CONTAINS(ecclGetLastError(NULL), "127.0.0.1 port");
}

static void a_second_rank_0_is_named(void) {
  set_comm_id();
  expect_init_failure(ecclInvalidUsage, "rank 0 joined twice", 3, make_id(), my_rank == 2);
  job_barrier();
}

static void a_rank_of_another_release_fails_all(void) {
  set_comm_id();
  if (my_rank == 2)
    CHECK(send_hello_of_next_release(make_id(), 2, 3));
  else
    expect_init_failure(ecclInvalidUsage, "rank 2 speaks protocol version", 3, make_id(), my_rank);
  job_barrier();
}

static void the_wrong_token_is_refused_and_harms_nobody(void) {
  set_comm_id();
  if (my_rank == 1) {
    /* A refused rank would keep trying for seconds; the short timeout prevents that. */
    await_marks(0, 1);
    set_variable("ECCL_TIMEOUT", "0.01");
    set_variable("ECCL_TOKEN", "open barley");
    expect_init_failure(ecclInvalidUsage, "ECCL_TOKEN", 2, make_id(), 1);
    set_variable("ECCL_TOKEN", NULL);
    expect_init_failure(ecclInvalidUsage, "ECCL_TOKEN", 2, make_id(), 1);
    set_variable("ECCL_TIMEOUT", NULL);
  }
  set_variable("ECCL_TOKEN", "open sesame");
  join_while_marking();
}

static void a_port_in_use_is_named(void) {
  int port = reserve_port();
  int other = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
  CHECK_EQUAL(setsockopt(other, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)), 0);
  CHECK_EQUAL(bind(other, (struct sockaddr *)&address, sizeof address), 0);
  CHECK_EQUAL(listen(other, 1), 0);
  set_number("ECCL_COMM_ID", "127.0.0.1:", port);
  set_variable("ECCL_TIMEOUT", "0.01");
  expect_init_failure(ecclSystemError, "of ECCL_COMM_ID is in use", 2, make_id(), 0);
}

static void a_bad_address_is_rejected(void) {
  static const char *const bad[] = {"localhost", "localhost:",   ":80",   "localhost:0",
                                    "::1:80",    "localhost:8o", "[]:80", "localhost:65536"};
  for (size_t i = 0; i < LENGTH(bad); i++) {
    describe("%s", bad[i]);
    ecclUniqueId id;
    set_variable("ECCL_COMM_ID", bad[i]);
    RETURNS(ecclInvalidArgument, ecclGetUniqueId(&id));
    CHECK_CONTAINS(ecclGetLastError(NULL), "host:port");
  }
}

static void expect_rank_and_size(int expected_rank, int expected_ranks) {
  ecclComm_t comm;
  int number;
  SUCCEEDS(ecclCommInitFromEnv(&comm, NULL));
  SUCCEEDS(ecclCommUserRank(comm, &number));
  CHECK_EQUAL(number, expected_rank);
  SUCCEEDS(ecclCommCount(comm, &number));
  CHECK_EQUAL(number, expected_ranks);
  check_all_reduce(comm);
  leave(comm);
}

static void without_a_launcher_there_is_one_rank(void) {
  expect_rank_and_size(0, 1);
  RETURNS(ecclInvalidArgument, ecclCommInitFromEnv(NULL, NULL));
}

/* A batch script with and without --ntasks, salloc's two kinds of shell, and --preserve-env. */
static void a_shell_in_a_slurm_job_is_one_rank(void) {
  static const char *const shells[] = {
      "SLURM_PROCID=0 SLURM_NTASKS=4", "SLURM_PROCID=0", "SLURM_NTASKS=4",
      "SLURM_PROCID=0 SLURM_NTASKS=4 SLURM_STEP_ID=4294967290",
      "SLURM_PROCID=0 SLURM_NTASKS=4 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=1"};
  set_comm_id();
  set_variable("SLURM_JOB_ID", "8");
  for (size_t i = 0; i < LENGTH(shells); i++) {
    describe("%s", shells[i]);
    change_variables(shells[i], true);
    expect_rank_and_size(0, 1);
    change_variables(shells[i], false);
  }
}

/* From the outermost launcher in, each with another numbering. */
static void the_innermost_launcher_counts(void) {
  static const struct {
    const char *marker, *rank, *size;
  } launchers[] = {{"SLURM_STEP_ID", "SLURM_PROCID", "SLURM_NTASKS"},
                   {NULL, "PMI_RANK", "PMI_SIZE"},
                   {NULL, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                   {"TORCHELASTIC_RUN_ID", "RANK", "WORLD_SIZE"}};
  set_comm_id();
  for (int i = 0; i < (int)LENGTH(launchers); i++) {
    describe("%s", launchers[i].rank);
    int rank = (my_rank + i) % rank_count;
    if (launchers[i].marker)
      set_variable(launchers[i].marker, "0");
    set_number(launchers[i].rank, "", rank);
    set_number(launchers[i].size, "", rank_count);
    expect_rank_and_size(rank, rank_count);
  }
}

static void expect_environment_to_fail(ecclResult_t expected, const char *text) {
  ecclComm_t comm;
  RETURNS(expected, ecclCommInitFromEnv(&comm, NULL));
  CHECK_CONTAINS(ecclGetLastError(NULL), text);
}

static void bad_variables_of_a_launcher_are_named(void) {
  change_variables("SLURM_PROCID=1 SLURM_NTASKS=2", true);
  expect_environment_to_fail(ecclInvalidArgument, "SLURM_STEP_ID is not set");
  set_variable("WORLD_SIZE", "2");
  expect_environment_to_fail(ecclInvalidArgument, "RANK is not");
  set_variable("RANK", "first");
  expect_environment_to_fail(ecclInvalidArgument, "RANK cannot be \"first\"");
  set_variable("RANK", "2");
  expect_environment_to_fail(ecclInvalidArgument, "rank 2 is not one of the 2 ranks");
  set_variable("RANK", "1");
  expect_environment_to_fail(ecclInvalidUsage, "set ECCL_COMM_ID");
}

static void one_ranks_bad_setting_reaches_the_others(void) {
  set_number("WORLD_SIZE", "", rank_count);
  set_number("RANK", "", my_rank);
  for (int culprit = 0; culprit < 2; culprit++) {
    set_comm_id();
    set_variable("ECCL_DEBUG", my_rank == culprit ? "loud" : NULL);
    expect_environment_to_fail(my_rank == culprit ? ecclInvalidArgument : ecclRemoteError,
                               "ECCL_DEBUG cannot be");
  }
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(ranks_may_start_before_rank_0, .ranks = 4),
      CASE(one_address_serves_communicators_in_a_row, .ranks = 3),
      CASE(the_address_serves_again_after_a_failure, .ranks = 2),
      CASE(an_absent_rank_0_is_named, .ranks = 1),
      CASE(a_second_rank_0_is_named, .ranks = 3),
      CASE(a_rank_of_another_release_fails_all, .ranks = 3),
      CASE(the_wrong_token_is_refused_and_harms_nobody, .ranks = 2),
      CASE(a_port_in_use_is_named, .ranks = 1),
      CASE(a_bad_address_is_rejected, .ranks = 1),
      CASE(without_a_launcher_there_is_one_rank, .ranks = 2),
      CASE(a_shell_in_a_slurm_job_is_one_rank, .ranks = 1),
      CASE(the_innermost_launcher_counts, .ranks = 3),
      CASE(one_ranks_bad_setting_reaches_the_others, .ranks = 3),
      CASE(bad_variables_of_a_launcher_are_named, .ranks = 1),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
