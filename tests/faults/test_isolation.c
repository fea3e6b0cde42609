/* Cases that need their own network: the three hosts that perf/hosts.sh makes from namespaces. That
 * script must start this program. */
#include "faults/victim.h"
#include "support/connections.h"
#include "support/hosts.h"
#include "support/message.h"
#include "support/resources.h"

#include <arpa/inet.h>
#include <sys/mount.h>
#include <unistd.h>

enum { TIMEOUT_MS = 700 };

/* Disconnects host 2 from the switch, or reconnects it. */
static void toggle_link(void) {
  static bool is_cut;
  is_cut = !is_cut;
  job_barrier();
  if (my_rank == 0)
    (is_cut ? cut_off_hosts : reconnect_hosts)(1U << 2);
  job_barrier();
}

/* Rank 4 has host 2 to itself. */
static void a_partition_is_a_timeout_that_names_the_far_rank(void) {
  enum { FAR = 4 };
  enter_host(my_rank / 2);
  ecclComm_t comm = join();
  ecclComm_t smaller = NULL;
  exercise(comm);
  SUCCEEDS(ecclBarrier(comm, NULL));
  share_pids();
  toggle_link();
  SUCCEEDS(ecclCommSetTimeout(comm, TIMEOUT_MS));
  RETURNS(ecclTimeout, ecclBarrier(comm, NULL));
  CHECK_CONTAINS(ecclGetLastError(comm), "may be stopped or cut off");
  CHECK_EQUAL(failed_ranks(comm), 0);
  if (my_rank != FAR) {
    ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
    config.timeoutMs = 0;
    check_names_rank(ecclGetLastError(comm), FAR);
    SUCCEEDS(ecclCommShrink(comm, &(int){FAR}, 1, &smaller, &config, ECCL_SHRINK_ABORT));
    exercise(smaller);
  } else {
    RETURNS(ecclInvalidUsage,
            shrink_without(RANK(FAR) - 1, comm, &smaller, NULL, ECCL_SHRINK_ABORT));
    CHECK_CONTAINS(ecclGetLastError(NULL), "1 of 5 ranks are no majority");
  }
  start_clock();
  SUCCEEDS(ecclCommAbort(comm));
  leave(smaller);
  check_within(1);
  toggle_link();
}

static void a_partition_that_heals_is_no_error(void) {
  enter_host(my_rank);
  ecclComm_t comm = join();
  ecclStream_t stream = new_stream();
  struct call call = sum_of(LONG_MESSAGE);
  call_run(call, comm);
  toggle_link();
  call_start(&call, comm, stream);
  RETURNS(ecclInProgress, ecclStreamSynchronizeFor(stream, TIMEOUT_MS));
  toggle_link();
  SUCCEEDS(ecclStreamSynchronize(stream));
  call_verify(&call);
  SUCCEEDS(ecclStreamDestroy(stream));
  leave(comm);
}

/* connect gives the same errno for the firewall's refusal as for a host whose rank is dead. */
static void a_rank_behind_a_rejecting_firewall_is_not_listed(void) {
  enter_host(my_rank);
  ecclComm_t comm = join();
  ecclComm_t smaller;
  run_here(
      "nft 'add table inet wall; add chain inet wall in { type filter hook input priority 0; };"
      "add rule inet wall in tcp flags syn reject'");
  job_barrier();
  if (my_rank == 0)
    CHECK(break_connection(process_of(comm, 1)));
  EVENTUALLY(async_error(comm) == ecclRemoteError);
  CHECK_CONTAINS(ecclGetLastError(comm), "the connection broke");
  CHECK_EQUAL(failed_ranks(comm), 0);
  job_barrier();
  run_here("nft delete table inet wall");
  SUCCEEDS(shrink_without(0, comm, &smaller, NULL, ECCL_SHRINK_ABORT));
  leave(comm);
  exercise(smaller);
  leave(smaller);
}

static void dead_ranks_of_another_host_are_all_listed(void) {
  enter_host(my_rank ? 1 : 0);
  ecclComm_t comm = join();
  kill_ranks(RANK(1) | RANK(2) | RANK(3));
  comm = recover(comm);
  CHECK_EQUAL(members_of(comm), RANK(0));
  leave(comm);
}

static int count_public_listeners(void) {
  int count = 0;
  for (int socket = 0; socket < 256; socket++) {
    union {
      struct sockaddr any;
      struct sockaddr_in ipv4;
      struct sockaddr_storage storage;
    } address = {0};
    int listens = 0;
    if (getsockopt(socket, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens}) ||
        !listens || getsockname(socket, &address.any, &(socklen_t){sizeof address}))
      continue;
    count += address.any.sa_family == AF_INET6 ||
             (address.any.sa_family == AF_INET &&
              address.ipv4.sin_addr.s_addr != htonl(INADDR_LOOPBACK));
  }
  return count;
}

static int check_for_public_listeners(void *is_on_one_host) {
  CHECK(!*(bool *)is_on_one_host || !count_public_listeners());
  return 0;
}

/* Ranks 0 and 1 share a host, and rank 2 joins them from another. */
static void a_job_on_one_host_listens_only_there_until_it_grows(void) {
  enter_host(my_rank / 2);
  set_variable("ECCL_TRANSPORT", "tcp");
  ecclUniqueId id = shared_id();
  ecclComm_t comm = NULL;
  bool is_on_one_host = false;
  if (my_rank < 2) {
    ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
    config.idle = check_for_public_listeners;
    config.idleArg = &is_on_one_host;
    ecclComm_t first;
    ecclComm_t split;
    SUCCEEDS(ecclCommInitRankConfig(&first, 2, id, my_rank, &config));
    CHECK_EQUAL(count_public_listeners(), 0);
    is_on_one_host = true;
    sleep_ms(20 * my_rank);
    SUCCEEDS(ecclCommSplit(first, 0, 0, &split, NULL));
    sleep_ms(20 * my_rank);
    SUCCEEDS(shrink_without(0, split, &comm, NULL, ECCL_SHRINK_DEFAULT));
    leave(first);
    leave(split);
    exercise(comm);
    CHECK_EQUAL(count_public_listeners(), 0);
    is_on_one_host = false;
  }
  if (my_rank == 0)
    SUCCEEDS(ecclCommGetUniqueId(comm, &id));
  job_broadcast(&id, sizeof id);
  ecclComm_t larger;
  SUCCEEDS(ecclCommGrow(comm, rank_count, &id, comm ? -1 : my_rank, &larger, NULL));
  leave(comm);
  CHECK_EQUAL(count_public_listeners(), 1);
  exercise(larger);
  leave(larger);
}

static int count_lines(const char *path) {
  FILE *file = fopen(path, "re");
  CHECK(file);
  int lines = 0;
  for (int next; (next = fgetc(file)) != EOF;)
    lines += next == '\n';
  fclose(file);
  return lines;
}

/* Rank 0 only observes. The mounts disappear with the namespaces of perf/hosts.sh. */
static void nothing_outlasts_the_killing_of_every_rank(void) {
  static const char *const directories[] = {"/dev/shm", "/tmp", "/var/tmp"};
  enter_host(0);
  for (size_t i = 0; my_rank == 0 && i < LENGTH(directories); i++)
    CHECK_EQUAL(mount("small", directories[i], "tmpfs", 0, "size=1m"), 0);
  int segments_before = count_lines("/proc/sysvipc/shm");
  ecclUniqueId id = shared_id();
  if (my_rank != 0) {
    ecclComm_t comm;
    struct call call = sum_of(4 * LONG_MESSAGE);
    SUCCEEDS(ecclCommInitRank(&comm, rank_count - 1, id, my_rank - 1));
    call_run(call, comm);
    call.zero_copy = true;
    call_run(call, comm);
    call_start(&call, comm, new_stream());
  }
  kill_ranks(RANK(rank_count) - 1 - RANK(0));
  for (size_t i = 0; i < LENGTH(directories); i++) {
    CHECK_EQUAL(count_entries(directories[i]), 0);
    CHECK_EQUAL(umount(directories[i]), 0);
  }
  CHECK(count_lines("/proc/sysvipc/shm") <= segments_before);
  EVENTUALLY(count_lines("/proc/self/net/unix") == 1);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(a_partition_is_a_timeout_that_names_the_far_rank, .ranks = 5),
      CASE(a_partition_that_heals_is_no_error, .ranks = 3),
      CASE(a_rank_behind_a_rejecting_firewall_is_not_listed, .ranks = 2),
      CASE(dead_ranks_of_another_host_are_all_listed, .ranks = 4),
      CASE(a_job_on_one_host_listens_only_there_until_it_grows, .ranks = 3),
      CASE(nothing_outlasts_the_killing_of_every_rank, .ranks = 5),
  };
  if (!has_host(2)) {
    fprintf(stderr, "Usage: perf/hosts.sh 3 %s\n", argv[0]);
    return EXIT_FAILURE;
  }
  return run_cases(cases, LENGTH(cases), argc, argv);
}
