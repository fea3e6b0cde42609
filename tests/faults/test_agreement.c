/* Injects a fault into one rank at a chosen send of a shrink. The survivors must agree on the
 * outcome. */
#include "faults/victim.h"
#include "support/connections.h"
#include "support/job_state.h"
#include "support/tables.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* FIRST_VICTIM is the rank whose death starts the shrink. Of the others, rank 0 is the root of the
 * agreement's tree, rank 3 is an inner node, and ranks 2 and 4 are leaves. */
enum { FIRST_VICTIM = 1, RANKS = 5 };
enum { INJECTED, CALLED, FAILED, FINISHED, DONE };
enum fault { KILL, BREAK };

static enum fault fault;
static atomic_int sends_left; /* 0 while there is no fault to come */

/* libfabric's tcp provider may never recover from a break in the middle of its own handshake. */
static bool is_in_this_program(const void *code) {
  Dl_info caller;
  Dl_info own;
  return dladdr(code, &caller) && dladdr(&fault, &own) && caller.dli_fbase == own.dli_fbase;
}

static void count_send(int socket, const void *caller) {
  if (!sends_left || (fault == BREAK && table_fabric() && !is_in_this_program(caller)))
    return;
  int left = sends_left;
  while (left && !atomic_compare_exchange_weak(&sends_left, &left, left - 1)) {
  }
  if (left != 1)
    return;
  mark(INJECTED);
  if (fault == KILL)
    raise(SIGKILL);
  break_socket(socket);
}

static atomic_int commits_left; /* 0 while no stop is to come */

static void count_commit(const struct msghdr *message) {
  if (commits_left && is_shrink_commit(message) && !--commits_left) {
    mark(INJECTED);
    raise(SIGSTOP);
  }
}

/* These replace libc's functions, so that the test sees each of the library's sends. */
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
ssize_t sendmsg(int socket, const struct msghdr *message, int flags) {
  count_send(socket, __builtin_return_address(0));
  count_commit(message);
  return syscall(SYS_sendmsg, socket, message, flags);
}

ssize_t send(int socket, const void *data, size_t bytes, int flags) {
  count_send(socket, __builtin_return_address(0));
  return syscall(SYS_sendto, socket, data, bytes, flags, NULL, 0);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* ---- At the k-th send, for every k; the survivors follow the manual's recipe ---- */

static _Noreturn void run_job(int victim, int sends) {
  unsigned expected = (RANK(RANKS) - 1) & ~RANK(FIRST_VICTIM) & ~(fault == KILL ? RANK(victim) : 0);
  int calls = marks(CALLED);
  int failures = marks(FAILED);
  ecclComm_t comm = join();
  job_barrier();
  if (my_rank == FIRST_VICTIM)
    raise(SIGKILL);
  EVENTUALLY(failed_ranks(comm));
  sends_left = my_rank == victim ? sends : 0;
  comm = recover(comm);
  sends_left = 0;
  if (my_rank == victim && fault == KILL)
    raise(SIGKILL);
  /* A call can succeed on some ranks only, so all recover again unless it succeeded on all. */
  for (;; comm = recover(comm)) {
    unsigned members = members_of(comm);
    if (members)
      CHECK_EQUAL(members, expected);
    else
      mark(FAILED);
    mark(CALLED);
    calls += __builtin_popcount(expected);
    await_marks(CALLED, calls);
    if (marks(FAILED) == failures)
      break;
    failures = marks(FAILED);
  }
  /* Skip the leak check: this case tests the agreement, and checking so many jobs would take
   * minutes. */
  _exit(EXIT_SUCCESS);
}

/* Each job needs new processes. Returns whether the victim made that many sends. */
static bool inject_at(int victim, int sends) {
  describe("injecting a fault on rank %d at send %d", victim, sends);
  int injected_before = marks(INJECTED);
  job_barrier();
  pid_t child = fork_dependent();
  if (child == 0)
    run_job(victim, sends);
  int status = 0;
  CHECK_EQUAL(waitpid(child, &status, 0), child);
  bool is_killed = my_rank == FIRST_VICTIM || (my_rank == victim && fault == KILL);
  CHECK_EQUAL(status, is_killed ? SIGKILL : 0);
  job_barrier();
  return marks(INJECTED) > injected_before;
}

static void inject_at_every_send(enum fault kind, int victim) {
  fault = kind;
  int sends = 1;
  while (inject_at(victim, sends))
    sends++;
  CHECK(sends > 3);
}

static void the_root_is_killed(void) {
  inject_at_every_send(KILL, 0);
}

static void an_inner_rank_is_killed(void) {
  inject_at_every_send(KILL, 3);
}

static void a_leaf_is_killed(void) {
  inject_at_every_send(KILL, 4);
}

static void a_connection_of_the_root_breaks(void) {
  inject_at_every_send(BREAK, 0);
}

static void a_connection_of_an_inner_rank_breaks(void) {
  inject_at_every_send(BREAK, 3);
}

/* ---- The root is stopped while it sends the commit, and a rank stops waiting ---- */

/* Cancels only once, since the new communicator inherits the idle function. */
static int cancel_after_injection(void *unused) {
  static int cancellations;
  (void)unused;
  return marks(INJECTED) && !cancellations++;
}

static ecclResult_t shrink_and_cancel(unsigned excluded, ecclComm_t comm, ecclComm_t *smaller,
                                      int canceller) {
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  config.idle = my_rank == canceller ? cancel_after_injection : NULL;
  return shrink_without(excluded, comm, smaller, &config, ECCL_SHRINK_ABORT);
}

/* Ranks 1 and 2 would be a majority of the old communicator. Meanwhile rank 0 could shrink its new
 * communicator to itself by winning the tie, so two groups would go on. */
static void a_rank_that_cancels_cannot_join_ranks_that_it_excluded(void) {
  ecclComm_t comm = join();
  ecclComm_t smaller = NULL;
  share_pids();
  commits_left = my_rank == 0;
  if (my_rank != 2)
    RETURNS(my_rank ? ecclInvalidUsage : ecclSuccess,
            shrink_and_cancel(RANK(2), comm, &smaller, 1));
  if (my_rank != 0) {
    job_barrier_without(RANK(0), FINISHED);
    RETURNS(ecclInvalidUsage, shrink_without(RANK(0), comm, &smaller, NULL, ECCL_SHRINK_ABORT));
    CHECK_CONTAINS(ecclGetLastError(NULL), "may have succeeded on other ranks");
    resume_when_done(0, DONE);
  }
  leave(smaller);
  leave(comm);
}

/* Rank 1 has received the commit and rank 2 has not. Rank 3, the child of rank 2, gets it from rank
 * 1. */
static void a_commit_that_skips_a_rank_still_reaches_it(void) {
  ecclComm_t comm = join();
  ecclComm_t smaller;
  share_pids();
  commits_left = my_rank == 0 ? 2 : 0;
  job_state->meant_to_die[0] = true;
  SUCCEEDS(shrink_and_cancel(0, comm, &smaller, 3));
  if (my_rank == 1)
    await_marks(FINISHED, 1);
  else
    mark(FINISHED);
  kill_ranks_at_once(RANK(0) | RANK(1), DONE);
  leave(comm);
  smaller = recover(smaller);
  CHECK_EQUAL(members_of(smaller), RANK(2) | RANK(3));
  leave(smaller);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(the_root_is_killed, .ranks = RANKS, .everywhere = true),
      CASE(an_inner_rank_is_killed, .ranks = RANKS, .everywhere = true),
      CASE(a_leaf_is_killed, .ranks = RANKS, .everywhere = true),
      CASE(a_connection_of_the_root_breaks, .ranks = RANKS, .everywhere = true),
      CASE(a_connection_of_an_inner_rank_breaks, .ranks = RANKS, .everywhere = true),
      CASE(a_rank_that_cancels_cannot_join_ranks_that_it_excluded, .ranks = 3),
      CASE(a_commit_that_skips_a_rank_still_reaches_it, .ranks = 4),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
