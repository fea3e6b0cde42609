/* A process that runs out of something, takes signals or forks. */
#include "faults/victim.h"
#include "support/message.h"
#include "support/resources.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum { FAILED };

/* Returns the limit that it replaces. */
static rlim_t set_limit(int resource, rlim_t value) {
  struct rlimit limit;
  CHECK_EQUAL(getrlimit(resource, &limit), 0);
  CHECK_EQUAL(setrlimit(resource, &(struct rlimit){value, limit.rlim_max}), 0);
  return limit.rlim_cur;
}

static ecclResult_t use(ecclComm_t comm) {
  static int sent[MAX_RANKS * 4 * KIB];
  static int received[LENGTH(sent)];
  ecclResult_t result = ecclAlltoAll(sent, received, 4 * KIB, ecclInt32, comm, NULL);
  return result ? result
                : ecclAllReduce(sent, received, LENGTH(sent), ecclInt32, ecclSum, comm, NULL);
}

/* Runs a job in which rank 1 has the limit. Returns whether the job succeeded nevertheless. */
static bool run_job_under(int resource, rlim_t value, const char *hint) {
  describe("with a limit of %lu", value);
  int failed_before = marks(FAILED);
  ecclUniqueId id = shared_id();
  ecclComm_t comm = NULL;
  rlim_t unlimited = my_rank == 1 ? set_limit(resource, value) : 0;
  ecclResult_t result = ecclCommInitRank(&comm, rank_count, id, my_rank);
  if (result == ecclSuccess)
    result = use(comm);
  if (result != ecclSuccess) {
    mark(FAILED);
    CHECK_CONTAINS(ecclGetLastError(NULL), my_rank == 1 ? hint : "rank 1");
    CHECK(my_rank != 1 || !comm || !failed_ranks(comm));
  }
  if (my_rank == 1)
    set_limit(resource, unlimited);
  leave_together(comm);
  bool passed = marks(FAILED) == failed_before;
  job_barrier();
  return passed;
}

/* The limit applies to a descriptor's number, and inherited descriptors may have any numbers. */
static rlim_t limit_that_leaves(int spare) {
  int limit = 0;
  for (; spare > 0; limit++)
    spare -= fcntl(limit, F_GETFD) < 0;
  return (rlim_t)limit;
}

/* The limit is lowered step by step, so that each place that opens a descriptor gets to be the
 * first that fails. To report its failure, a rank needs three: an event loop, a socket to the root,
 * and one with which it asks the kernel who owns the root's socket. */
static void running_out_of_descriptors_names_the_limit(void) {
  struct resources before = resources_when_idle();
  int failures = 0;
  for (int spare = 14; spare >= 3; spare--)
    failures += !run_job_under(RLIMIT_NOFILE, limit_that_leaves(spare), "ulimit -n");
  CHECK(failures >= 4);
  CHECK(run_job_under(RLIMIT_NOFILE, 1024, ""));
  CHECK(my_rank == 0 || resources_return_to(before));
}

static void running_out_of_memory_names_the_limit(void) {
  int failures = 0;
  for (size_t spare = 0; spare < 16 * MIB; spare += MIB)
    failures += !run_job_under(RLIMIT_AS, status_bytes("VmSize:") + spare, "ulimit -v");
  CHECK(failures > 0);
  CHECK(run_job_under(RLIMIT_AS, RLIM_INFINITY, ""));
}

static void a_limit_on_file_size_is_named(void) {
  CHECK(!run_job_under(RLIMIT_FSIZE, 64 * KIB, "ulimit -f"));
}

static volatile sig_atomic_t interruptions;

static void count_interruption(int signal_number) {
  (void)signal_number;
  interruptions++;
}

static void interrupted_system_calls_do_no_harm(void) {
  CHECK_EQUAL(sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_interruption}, NULL), 0);
  struct timeval interval = {.tv_usec = SANITIZED ? 1000 : 200};
  CHECK_EQUAL(setitimer(ITIMER_REAL, &(struct itimerval){interval, interval}, NULL), 0);
  ecclComm_t comm = join();
  ecclComm_t smaller;
  SUCCEEDS(ecclCommShrink(comm, NULL, 0, &smaller, NULL, ECCL_SHRINK_DEFAULT));
  for (double end = seconds_now() + 0.03 * my_rank; seconds_now() < end;)
    sleep_ms(1);
  exercise(smaller);
  call_run(sum_of(LONG_MESSAGE), comm);
  leave(smaller);
  leave(comm);
  CHECK_EQUAL(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL), 0);
  CHECK(interruptions > 0);
}

/* SIGPIPE would kill this rank, and so fail the case. */
static void sending_to_a_dead_rank_raises_no_signal(void) {
  CHECK(signal(SIGPIPE, SIG_DFL) != SIG_ERR);
  ecclComm_t comm = join();
  int value = 0;
  ecclResult_t result = ecclSuccess;
  for (int sent = 0; result == ecclSuccess; sent++) {
    if (my_rank == 1 && sent == 100)
      die();
    result = ecclBroadcast(&value, &value, 1, ecclInt32, 0, comm, NULL);
  }
  RETURNS(ecclRemoteError, result);
  leave(comm);
  CHECK(signal(SIGPIPE, SIG_DFL) == SIG_DFL);
}

static void a_forked_child_has_no_part_in_the_job(void) {
  ecclComm_t comm = join();
  ecclStream_t stream = new_stream();
  struct call call = sum_of(LONG_MESSAGE);
  call_start(&call, comm, stream);
  pid_t child = fork_dependent();
  if (child == 0) {
    RETURNS(ecclInvalidUsage, ecclBarrier(comm, NULL));
    CHECK_CONTAINS(ecclGetLastError(NULL), "forked");
    RETURNS(ecclInvalidUsage, ecclCommRevoke(comm, 0));
    RETURNS(ecclInvalidUsage, ecclStreamSynchronize(stream));
    CHECK_CONTAINS(ecclGetLastError(NULL), "the stream belongs");
    SUCCEEDS(ecclCommDestroy(comm));
    /* Only exit runs the library's destructor. But a sanitizer's exit checks fail in a child that
     * lacks its parent's threads. */
    (SANITIZED ? _exit : exit)(EXIT_SUCCESS);
  }
  int status = -1;
  CHECK_EQUAL(waitpid(child, &status, 0), child);
  CHECK_EQUAL(status, 0);
  SUCCEEDS(ecclStreamDestroy(stream));
  call_verify(&call);
  exercise(comm);
  leave(comm);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(running_out_of_descriptors_names_the_limit, .ranks = 4, .everywhere = true),
      /* A sanitizer cannot live with such a limit. */
      CASE(running_out_of_memory_names_the_limit, .ranks = 3, .skip = SANITIZED),
      CASE(a_limit_on_file_size_is_named, .ranks = 2),
      CASE(interrupted_system_calls_do_no_harm, .ranks = 3, .everywhere = true),
      CASE(sending_to_a_dead_rank_raises_no_signal, .ranks = 2, .everywhere = true),
      CASE(a_forked_child_has_no_part_in_the_job, .ranks = 3, .everywhere = true),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
