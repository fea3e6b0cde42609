/* Start-up that goes wrong, and what every rank is told. The id's creator waits at the end of a
 * case, so that its root is still there however late the other ranks run. */
#include "cluster/helpers.h"
#include "cluster/internals.h"

static void a_missing_rank_is_named(void) {
  /* The earliest deadline applies to all. The rank that has it joins once the others are waiting.
   */
  ecclUniqueId id = shared_id();
  if (my_rank == 2) {
    await_marks(ARRIVED, 2);
    set_variable("ECCL_TIMEOUT", "0.1");
  }
  ecclComm_t comm;
  RETURNS(ecclTimeout, join_with_callback(&comm, 5, id, 2 * my_rank, mark_arrival));
  CHECK_CONTAINS(ecclGetLastError(NULL), "2 of 5 ranks never arrived (rank 1, rank 3)");
  job_barrier();
}

static void a_duplicate_is_named(void) {
  expect_init_failure(ecclInvalidUsage, "rank 1 joined twice", 4, shared_id(),
                      my_rank == 2 ? 1 : my_rank);
  job_barrier();
}

static void differing_sizes_are_shown(void) {
  expect_init_failure(ecclInvalidUsage, "rank 1 says 2", my_rank == 1 ? 2 : 3, shared_id(),
                      my_rank);
  CHECK_CONTAINS(ecclGetLastError(NULL), "says 3");
  job_barrier();
}

static void differing_settings_are_named(void) {
  static const char *const settings[][2] = {
      {"ECCL_DETERMINISTIC", "1"}, {"ECCL_ALGO", "ring"}, {"ECCL_TRANSPORT", "tcp"}};
  for (size_t i = 0; i < LENGTH(settings); i++) {
    set_variable(settings[i][0], my_rank == 2 ? settings[i][1] : NULL);
    expect_init_failure(ecclInvalidUsage, "rank 2 differ in", 3, shared_id(), my_rank);
    CHECK_CONTAINS(ecclGetLastError(NULL), settings[i][0]);
    set_variable(settings[i][0], NULL);
  }
}

static void an_id_of_another_release_fails_all(void) {
  ecclUniqueId id = shared_id();
  if (my_rank == 1)
    expect_init_failure(ecclInvalidArgument, "protocol version", 3, id_of_next_release(id), 1);
  else
    expect_init_failure(ecclRemoteError, "protocol version", 3, id, my_rank);
  job_barrier();
}

static void a_malformed_message_is_named(void) {
  for (enum malformed_message which = 0; which < MALFORMED_MESSAGES; which++) {
    ecclUniqueId id = shared_id();
    send_malformed_message(id, 1, 2, which);
    expect_init_failure(ecclRemoteError, "rank 1 sent a malformed message", 2, id, 0);
  }
}

static void a_bad_setting_on_one_rank_reaches_all(void) {
  /* The first setting fails before the communicator is opened, and the second while it opens. */
  static const char *const names[] = {"ECCL_TIMEOUT", "ECCL_SOCKET_IFNAME"};
  for (size_t i = 0; i < LENGTH(names); i++) {
    ecclUniqueId id = shared_id();
    if (my_rank == 1)
      set_variable(names[i], "nonsense");
    expect_init_failure(my_rank == 1 ? ecclInvalidArgument : ecclRemoteError, names[i], 3, id,
                        my_rank);
    if (my_rank == 1)
      set_variable(names[i], NULL);
    else
      CHECK_CONTAINS(ecclGetLastError(NULL), "rank 1 (pid");
    job_barrier();
  }
}

static const char *fail_on_rank_1(void) {
  return my_rank == 1 ? "prepare was told to fail" : NULL;
}

static void a_failure_to_prepare_reaches_all(void) {
  const char *text;
  RETURNS(my_rank == 1 ? ecclSystemError : ecclRemoteError,
          join_without_comm(shared_id(), my_rank, 3, 0, fail_on_rank_1, &text));
  CHECK_CONTAINS(text, "prepare was told to fail");
  if (my_rank != 1)
    CHECK_CONTAINS(text, "rank 1 (pid");
}

static const char *die_on_rank_1(void) {
  if (my_rank == 1)
    die();
  return NULL;
}

static void a_death_after_all_have_joined_is_named(void) {
  const char *text;
  RETURNS(ecclRemoteError, join_without_comm(shared_id(), my_rank, 4, 0, die_on_rank_1, &text));
  CHECK_CONTAINS(text, "rank 1 (pid");
}

static void a_late_rank_learns_of_a_death(void) {
  enum { TOLD = ARRIVED + 1 };
  ecclUniqueId id = shared_id();
  ecclComm_t comm;
  if (my_rank == 1)
    join_with_callback(&comm, 3, id, 1, die);
  await_marks(TOLD, my_rank == 2);
  expect_init_failure(ecclRemoteError, "rank 1 (pid", 3, id, my_rank);
  mark(TOLD);
  await_marks(TOLD, 2);
}

static void die_when_all_wait(void) {
  mark_arrival();
  await_marks(ARRIVED, rank_count);
  die();
}

static void the_death_of_the_ids_creator_is_named(void) {
  ecclComm_t comm;
  RETURNS(ecclRemoteError, join_with_callback(&comm, 4, shared_id(), 2 - my_rank,
                                              my_rank == 0 ? die_when_all_wait : mark_arrival));
  CHECK_CONTAINS(ecclGetLastError(NULL), "rank 2 (pid");
}

static int cancel(void *unused) {
  (void)unused;
  return 1;
}

static void a_rank_that_cancels_is_named(void) {
  ecclUniqueId id = shared_id();
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  config.idle = cancel;
  ecclComm_t comm;
  if (my_rank == 1)
    RETURNS(ecclInvalidUsage, ecclCommInitRankConfig(&comm, 3, id, 1, &config));
  else
    expect_init_failure(ecclRemoteError, "rank 1", 3, id, 0);
  job_barrier();
}

static void an_id_can_be_used_only_once(void) {
  ecclUniqueId id = shared_id();
  ecclComm_t comm;
  SUCCEEDS(ecclCommInitRank(&comm, 2, id, my_rank));
  expect_init_failure(ecclRemoteError, "already used", 2, id, my_rank);
  check_all_reduce(comm);
  leave(comm);
}

static void listeners_keep_to_the_port_range(void) {
  int port = reserve_port();
  set_number("ECCL_PORT_RANGE", "", port);
  ecclUniqueId id = shared_id();
  int listener;
  CHECK_EQUAL(find_listeners(&listener, 1), 1);
  CHECK_EQUAL(port_of(listener), port);
  expect_init_failure(ecclSystemError, "every port of ECCL_PORT_RANGE", 1, id, 0);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(a_missing_rank_is_named, .ranks = 3),
      CASE(a_duplicate_is_named, .ranks = 4),
      CASE(differing_sizes_are_shown, .ranks = 3),
      CASE(differing_settings_are_named, .ranks = 3),
      CASE(an_id_of_another_release_fails_all, .ranks = 3),
      CASE(a_malformed_message_is_named, .ranks = 1),
      CASE(a_bad_setting_on_one_rank_reaches_all, .ranks = 3),
      CASE(a_failure_to_prepare_reaches_all, .ranks = 3),
      CASE(a_death_after_all_have_joined_is_named, .ranks = 4),
      CASE(a_late_rank_learns_of_a_death, .ranks = 3),
      CASE(the_death_of_the_ids_creator_is_named, .ranks = 3),
      CASE(a_rank_that_cancels_is_named, .ranks = 2),
      CASE(an_id_can_be_used_only_once, .ranks = 2),
      CASE(listeners_keep_to_the_port_range, .ranks = 1),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
