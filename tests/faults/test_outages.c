/* Hosts that are lost, and trouble that must not count as that. perf/hosts.sh must start this
 * program with five hosts, once for each case. */
#include "faults/victim.h"
#include "support/hosts.h"

enum { RESUMED };
/* Several times what the sockets' buffers hold. */
enum { HUGE_COUNT = 16 << 20 };

static void cut_off(unsigned hosts) {
  job_barrier();
  if (my_rank == 0)
    cut_off_hosts(hosts);
  job_barrier();
  start_clock();
}

static ecclComm_t join_on(int host, const char *host_timeout) {
  enter_host(host);
  set_variable("ECCL_HOST_TIMEOUT", host_timeout);
  ecclComm_t comm = join();
  share_pids();
  return comm;
}

/* The ranks in `minority` have been cut off from the others. */
static void check_partition(ecclComm_t comm, unsigned minority) {
  unsigned majority = RANK(rank_count) - 1 - minority;
  bool is_in_majority = majority & RANK(my_rank);
  EVENTUALLY(async_error(comm) == ecclRemoteError);
  CHECK_CONTAINS(ecclGetLastError(comm), "ECCL_HOST_TIMEOUT");
  EVENTUALLY(failed_ranks(comm) == (is_in_majority ? minority : majority));
  check_within(6);
  ecclComm_t smaller = NULL;
  RETURNS(ecclRemoteError, shrink_without(0, comm, &smaller, NULL, ECCL_SHRINK_ABORT));
  if (is_in_majority) {
    comm = recover(comm);
    CHECK_EQUAL(members_of(comm), majority);
    exercise(comm);
  } else {
    RETURNS(ecclInvalidUsage, shrink_without(majority, comm, &smaller, NULL, ECCL_SHRINK_ABORT));
    CHECK_CONTAINS(ecclGetLastError(NULL), "no majority");
  }
  leave_together(comm);
}

/* Ranks 1 and 4 share the host, and no survivor has a connection to both. */
static void idle_ranks_learn_of_a_lost_host(void) {
  ecclComm_t comm = join_on(my_rank % 3, "1");
  cut_off(1U << 1);
  check_partition(comm, RANK(1) | RANK(4));
}

static void busy_ranks_learn_of_a_lost_host(void) {
  ecclComm_t comm = join_on(my_rank / 2, "1");
  struct call call = sum_of(MIB);
  call_run(call, comm);
  call_prepare(&call, comm);
  cut_off(1U << 0);
  double start = seconds_now();
  RETURNS(ecclRemoteError, call_issue(&call, NULL));
  CHECK(seconds_now() - start > 0.5);
  call_release(&call);
  check_partition(comm, RANK(0) | RANK(1));
}

/* No rank of the minority has a connection to rank 1. */
static void both_sides_list_all_of_the_other(void) {
  ecclComm_t comm = join_on(my_rank, "1");
  cut_off(1U << 3 | 1U << 4);
  check_partition(comm, RANK(3) | RANK(4));
}

/* The others may have finished the job, so their end does not give the lost side a quorum. */
static void the_lost_side_stays_out_when_the_network_returns(void) {
  ecclComm_t comm = join_on(my_rank, "1");
  cut_off(1U << 2);
  EVENTUALLY(failed_ranks(comm) == (my_rank == 2 ? RANK(0) | RANK(1) : RANK(2)));
  if (my_rank != 2)
    leave(recover(comm));
  job_barrier();
  if (my_rank != 2)
    return;
  reconnect_hosts(1U << 2);
  ecclComm_t smaller;
  RETURNS(ecclInvalidUsage,
          shrink_without(RANK(0) | RANK(1), comm, &smaller, NULL, ECCL_SHRINK_ABORT));
  leave(comm);
}

/* Rank 2 has no connection to rank 0, and its first waits at a kernel that accepts it. */
static void a_stopped_rank_is_not_lost(void) {
  ecclComm_t comm = join_on(my_rank, "1");
  struct call call = {BROADCAST, ecclUint8, .count = HUGE_COUNT, .root = 1};
  ecclStream_t stream = new_stream();
  ecclComm_t pair = NULL;
  int value = my_rank;
  call_prepare(&call, comm);
  stop_rank(0);
  SUCCEEDS(call_issue(&call, stream));
  if (my_rank % 2 == 0) {
    SUCCEEDS(ecclCommPair(comm, 2 - my_rank, &pair));
    SUCCEEDS(ecclAllReduce(&value, &value, 1, ecclInt32, ecclSum, pair, stream));
  }
  if (my_rank != 0) {
    sleep_ms(3500);
    SUCCEEDS(async_error(comm));
    resume_when_done(0, RESUMED);
  }
  SUCCEEDS(ecclStreamSynchronize(stream));
  call_verify(&call);
  CHECK(!pair || value == 2);
  CHECK_EQUAL(failed_ranks(comm), 0);
  SUCCEEDS(ecclStreamDestroy(stream));
  leave_together(comm);
}

/* The outage is longer than one attempt to connect, and than ARP keeps trying. */
static void outlast_outage(const char *host_timeout) {
  ecclComm_t comm = join_on(my_rank, host_timeout);
  struct call call = {ALL_TO_ALL, ecclInt32, .count = 100000};
  ecclStream_t stream = new_stream();
  cut_off(1U << 2);
  call_start(&call, comm, stream);
  RETURNS(ecclInProgress, ecclStreamSynchronizeFor(stream, 4000));
  if (my_rank == 0)
    reconnect_hosts(1U << 2);
  SUCCEEDS(ecclStreamSynchronize(stream));
  call_verify(&call);
  SUCCEEDS(ecclStreamDestroy(stream));
  leave_together(comm);
}

static void an_outage_before_first_use_is_no_error(void) {
  outlast_outage(NULL);
}

static void a_timeout_of_0_is_none(void) {
  outlast_outage("0");
}

static void an_outage_at_start_up_is_no_error(void) {
  enter_host(my_rank);
  ecclUniqueId id = shared_id();
  cut_off(1U << 1);
  if (my_rank == 0) {
    sleep_ms(4000);
    reconnect_hosts(1U << 1);
  }
  ecclComm_t comm;
  SUCCEEDS(ecclCommInitRank(&comm, rank_count, id, my_rank));
  exercise(comm);
  leave_together(comm);
}

/* The firewall drops the packets of a connection that it has not seen for 4 s. */
static void a_firewall_does_not_forget_idle_ranks(void) {
  enter_host(my_rank);
  run_here(
      "nft 'add table inet wall; add chain inet wall in { type filter hook input priority 0; };"
      "add rule inet wall in meta l4proto tcp ct state invalid drop'\n"
      "cd /proc/sys/net/netfilter; echo 0 >nf_conntrack_tcp_loose\n"
      "echo 4 >nf_conntrack_tcp_timeout_established");
  set_variable("ECCL_TIMEOUT", "10");
  ecclComm_t comm = join();
  exercise(comm);
  sleep_ms(5000);
  exercise(comm);
  leave_together(comm);
}

/* Sixteen addresses come before the real one. The peers' packets to them vanish, or reach a host
 * that refuses them. */
static void sixteen_interfaces_lead_nowhere(void) {
  enum { BYSTANDER = 4 };
  enter_host(my_rank);
  run_here("for n in $(seq 16); do echo link add name rail$n index $((100 + n)) up type bridge\n"
           "echo address add 10.80.$n.%d/24 dev rail$n; done | ip -batch -\n"
           "ip link add name real index 200 up type bridge; ip link set eth0 master real\n"
           "ip address flush dev eth0; ip address add 10.77.0.%d/24 dev real\n"
           "for n in 1 2 3 4; do ip route add 10.80.3.$n via 10.77.0.%d; done",
           my_rank + 1, my_rank + 1, BYSTANDER + 1);
  if (my_rank == 0)
    run_here("for n in 1 2 3 4; do ip -netns host%d address add 10.80.3.$n dev eth0; done",
             BYSTANDER);
  job_barrier();
  ecclComm_t comm = join();
  ecclComm_t split;
  exercise(comm);
  SUCCEEDS(ecclCommSplit(comm, 0, -my_rank, &split, NULL));
  exercise(split);
  CHECK_EQUAL(failed_ranks(comm), 0);
  leave_together(split);
  kill_ranks(RANK(1) | RANK(2));
  comm = recover(comm);
  check_within(3);
  CHECK_EQUAL(members_of(comm), RANK(0) | RANK(3));
  leave(comm);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(idle_ranks_learn_of_a_lost_host, .ranks = 6),
      CASE(busy_ranks_learn_of_a_lost_host, .ranks = 5),
      CASE(both_sides_list_all_of_the_other, .ranks = 5),
      CASE(the_lost_side_stays_out_when_the_network_returns, .ranks = 3),
      CASE(a_stopped_rank_is_not_lost, .ranks = 4),
      CASE(an_outage_before_first_use_is_no_error, .ranks = 4),
      CASE(a_timeout_of_0_is_none, .ranks = 4),
      CASE(an_outage_at_start_up_is_no_error, .ranks = 2),
      CASE(a_firewall_does_not_forget_idle_ranks, .ranks = 2),
      CASE(sixteen_interfaces_lead_nowhere, .ranks = 4),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
