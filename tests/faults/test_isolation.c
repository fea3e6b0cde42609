/* Cases that need a machine to themselves: the three hosts of perf/hosts.sh, which must start this
 * program. */
#include "faults/victim.h"
#include "support/holdings.h"
#include "support/message.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

enum { TIMEOUT_MS = SANITIZED ? 700 : 400 };

static int open_network(const char *path) {
  int network = open(path, O_RDONLY | O_CLOEXEC);
  CHECK(network >= 0);
  return network;
}

/* Returns the network of the switch, where the rank was. */
static int enter_host(int host) {
  char path[32];
  snprintf(path, sizeof path, "/run/netns/host%d", host);
  int own = open_network("/proc/self/ns/net");
  int network = open_network(path);
  CHECK_EQUAL(setns(network, CLONE_NEWNET), 0);
  close(network);
  set_variable("ECCL_SOCKET_IFNAME", NULL);
  return own;
}

static void *run_on_switch(void *network) {
  static bool is_cut;
  CHECK_EQUAL(setns(*(int *)network, CLONE_NEWNET), 0);
  is_cut = !is_cut;
  FILE *ip = popen(is_cut ? "ip link set port2 nomaster" : "ip link set port2 master switch", "w");
  CHECK(ip);
  CHECK_EQUAL(pclose(ip), 0);
  return NULL;
}

/* Cuts host 2 off, or brings it back. */
static void flip_cable(int network_of_switch) {
  meet();
  if (my_rank == 0)
    await_thread(start_thread(run_on_switch, &network_of_switch));
  meet();
}

/* Rank 4 has host 2 to itself. */
static void a_partition_is_a_timeout_that_names_the_far_rank(void) {
  enum { FAR = 4 };
  int network_of_switch = enter_host(my_rank / 2);
  ecclComm_t comm = join();
  ecclComm_t smaller = NULL;
  exercise(comm);
  SUCCEEDS(ecclBarrier(comm, NULL));
  share_pids();
  flip_cable(network_of_switch);
  SUCCEEDS(ecclCommSetTimeout(comm, TIMEOUT_MS));
  RETURNS(ecclTimeout, ecclBarrier(comm, NULL));
  CHECK_CONTAINS(ecclGetLastError(comm), "may be stopped or cut off");
  CHECK_EQUAL(failed_ranks(comm), 0);
  if (my_rank != FAR) {
    ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
    config.timeoutMs = 0;
    check_blame(ecclGetLastError(comm), FAR);
    SUCCEEDS(ecclCommShrink(comm, &(int){FAR}, 1, &smaller, &config, ECCL_SHRINK_ABORT));
    exercise(smaller);
  }
  start_clock();
  SUCCEEDS(ecclCommAbort(comm));
  leave(smaller);
  check_within(1);
  flip_cable(network_of_switch);
}

static void a_partition_that_heals_is_no_error(void) {
  int network_of_switch = enter_host(my_rank);
  ecclComm_t comm = join();
  ecclStream_t stream = new_stream();
  struct call call = sum_of(LONG_MESSAGE);
  call_run(call, comm);
  flip_cable(network_of_switch);
  call_start(&call, comm, stream);
  RETURNS(ecclInProgress, ecclStreamSynchronizeFor(stream, TIMEOUT_MS));
  flip_cable(network_of_switch);
  SUCCEEDS(ecclStreamSynchronize(stream));
  call_verify(&call);
  SUCCEEDS(ecclStreamDestroy(stream));
  leave(comm);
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

/* Rank 0 only looks on. The mounts go with the namespaces of perf/hosts.sh. */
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
      CASE(nothing_outlasts_the_killing_of_every_rank, .ranks = 5),
  };
  if (access("/run/uts/host2", F_OK) != 0) {
    fprintf(stderr, "Usage: perf/hosts.sh 3 %s\n", argv[0]);
    return EXIT_FAILURE;
  }
  return run_cases(cases, LENGTH(cases), argc, argv);
}
