#include "helpers.h"

#include "support/call.h"
#include "support/harness.h"
#include "support/message.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

void use_default_transports(void) {
  set_variable("ECCL_TRANSPORT", NULL);
  set_variable("ECCL_OFI_PROVIDER", NULL);
  set_variable("ECCL_HOSTID", (char[]){(char)('a' + my_rank), '\0'});
}

void fake_a_nic(void) {
  CHECK_EQUAL(unshare(CLONE_NEWNS), 0);
  CHECK_EQUAL(mount("none", "/sys/class", "tmpfs", 0, NULL), 0);
  CHECK_EQUAL(mkdir("/sys/class/infiniband", 0755), 0);
  CHECK_EQUAL(mkdir("/sys/class/infiniband/mlx5_0", 0755), 0);
}

void limit_locked_memory(size_t bytes) {
  CHECK_EQUAL(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){bytes, bytes}), 0);
}

void check_transport(ecclComm_t comm, int peer, const char *expected) {
  const char *transport = NULL;
  SUCCEEDS(ecclCommGetTransport(comm, peer, &transport));
  CHECK_CONTAINS(transport, expected);
}

void check_calls(ecclComm_t comm) {
  exercise(comm);
  call_run(sum_of(LONG_MESSAGE), comm);
  call_run((struct call){.kind = ALL_TO_ALL, .type = ecclInt32, .count = 100000}, comm);
  call_run((struct call){.kind = SHIFT, .type = ecclInt32, .count = LONG_MESSAGE}, comm);
}

int count_in_log(const char *text) {
  char log[16 * KIB] = "";
  CHECK(pread(STDERR_FILENO, log, sizeof log - 1, 0) >= 0);
  int count = 0;
  for (const char *found = log; (found = strstr(found, text)); found++)
    count++;
  return count;
}

void check_one_warning(const char *words) {
  EVENTUALLY(count_in_log("ECCL warn"));
  job_barrier();
  CHECK_EQUAL(count_in_log("ECCL warn"), 1);
  CHECK_EQUAL(count_in_log("use TCP in place of RDMA"), 1);
  CHECK_EQUAL(count_in_log(words), 1);
  job_barrier();
}

void check_join_fails(const char *words) {
  ecclComm_t comm = NULL;
  CHECK(ecclCommInitRank(&comm, rank_count, shared_id(), my_rank) != ecclSuccess);
  CHECK_CONTAINS(ecclGetLastError(NULL), words);
  job_barrier();
}
