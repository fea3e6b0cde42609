/* Ranks that have a NIC, on which the fabric does not work. The strict layer adds the faults. */
#include "helpers.h"
#include "strict/find.h"
#include "support/call.h"
#include "support/harness.h"
#include "support/message.h"

#include <signal.h>
#include <unistd.h>

static struct strict_controls *strict;

static void prepare(enum strict_fault fault_of_rank_1) {
  use_default_transports();
  fake_a_nic();
  strict->fault = my_rank == 1 ? fault_of_rank_1 : STRICT_NO_FAULT;
}

static void expect_tcp_for_rank_1(const char *words) {
  ecclComm_t comm = join();
  check_one_warning(words);
  check_calls(comm);
  for (int peer = 0; peer < rank_count; peer++)
    if (peer != my_rank)
      check_transport(comm, peer, my_rank == 1 || peer == 1 ? "tcp" : "ofi");
  ecclComm_t second = join();
  check_calls(second);
  check_one_warning(words);
  leave(second);
  leave(comm);
}

static void without_a_route_ranks_use_tcp(void) {
  prepare(STRICT_NEVER_CONNECT);
  expect_tcp_for_rank_1("routes RDMA");
}

static void after_a_failed_probe_ranks_use_tcp(void) {
  prepare(STRICT_FAIL_SENDS);
  expect_tcp_for_rank_1("cannot send to a peer");
}

static void without_an_endpoint_ranks_use_tcp(void) {
  prepare(STRICT_FAIL_ENDPOINTS);
  expect_tcp_for_rank_1("cannot open an endpoint");
}

static void without_locked_memory_ranks_use_tcp(void) {
  prepare(STRICT_NO_FAULT);
  strict->obeys_limit = my_rank == 1;
  limit_locked_memory(64 * KIB);
  expect_tcp_for_rank_1("ulimit -l");
}

static void a_fabric_that_was_asked_for_fails_the_start(void) {
  strict->fault = my_rank == 1 ? STRICT_FAIL_ENDPOINTS : STRICT_NO_FAULT;
  check_join_fails("cannot open an endpoint");
  strict->fault = STRICT_NEVER_CONNECT;
  check_join_fails("routes RDMA");
}

/* Start-up joins only neighbours. The two others meet in a long message. */
static ecclResult_t connect_late(ecclComm_t comm) {
  job_barrier();
  if (my_rank % 2)
    return ecclSuccess;
  strict->fault = STRICT_NEVER_CONNECT;
  int *message = new_message(LONG_MESSAGE, my_rank);
  ecclResult_t result = my_rank ? ecclRecv(message, LONG_MESSAGE, ecclInt32, 0, comm, NULL)
                                : ecclSend(message, LONG_MESSAGE, ecclInt32, 2, comm, NULL);
  strict->fault = STRICT_NO_FAULT;
  consume_message(message, LONG_MESSAGE, result ? my_rank : 0);
  return result;
}

static void a_pair_that_cannot_connect_later_uses_tcp(void) {
  prepare(STRICT_NO_FAULT);
  ecclComm_t comm = join();
  SUCCEEDS(connect_late(comm));
  check_one_warning("routes RDMA");
  check_calls(comm);
  check_transport(comm, my_rank ^ 2, my_rank % 2 ? "ofi" : "tcp");
  leave(comm);
}

static void a_late_pair_fails_if_the_fabric_was_asked_for(void) {
  set_variable("ECCL_TRANSPORT", "ofi");
  ecclComm_t comm = join();
  if (connect_late(comm) != ecclSuccess || my_rank % 2 == 0)
    CHECK_CONTAINS(ecclGetLastError(comm), "routes RDMA");
  leave_together(comm);
}

static void a_stopped_peer_is_no_fault_of_the_fabric(void) {
  enum { CONNECTING };
  prepare(STRICT_NO_FAULT);
  ecclComm_t comm = join();
  pid_t stopped = getpid();
  job_broadcast(&stopped, sizeof stopped);
  if (my_rank == 0) {
    strict->fault = STRICT_HOLD_ALL;
    await_marks(CONNECTING, 1);
    sleep_ms(300);
    raise(SIGSTOP);
    strict->fault = STRICT_NO_FAULT;
    receive_message(KIB, 1, 2, 0, comm);
  } else if (my_rank == 2) {
    mark(CONNECTING);
    send_message(KIB, 1, 0, 0, comm);
    check_transport(comm, 0, "ofi");
  } else if (my_rank == 1) {
    sleep_ms(4500);
    kill(stopped, SIGCONT);
  }
  CHECK_EQUAL(count_in_log("ECCL warn"), 0);
  leave_together(comm);
}

/* The communicator has no timeout, as under the MPI bridge. */
static void a_fabric_that_stops_moving_breaks_the_connection(void) {
  ecclComm_t comm = join();
  SUCCEEDS(ecclCommSetTimeout(comm, 0));
  job_barrier();
  strict->fault = STRICT_NEVER_CONNECT;
  RETURNS(ecclRemoteError, ecclBarrier(comm, NULL));
  CHECK(count_in_log("nothing passed through libfabric"));
  leave_together(comm);
}

int main(int argc, char **argv) {
  strict = strict_find();
  static const struct test_case cases[] = {
      CASE(without_a_route_ranks_use_tcp, .ranks = 3),
      CASE(after_a_failed_probe_ranks_use_tcp, .ranks = 4),
      CASE(without_an_endpoint_ranks_use_tcp, .ranks = 4),
      CASE(without_locked_memory_ranks_use_tcp, .ranks = 2),
      CASE(a_fabric_that_was_asked_for_fails_the_start, .ranks = 2, .everywhere = true),
      CASE(a_pair_that_cannot_connect_later_uses_tcp, .ranks = 4),
      CASE(a_late_pair_fails_if_the_fabric_was_asked_for, .ranks = 4),
      CASE(a_stopped_peer_is_no_fault_of_the_fabric, .ranks = 4),
      CASE(a_fabric_that_stops_moving_breaks_the_connection, .ranks = 2, .everywhere = true),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
