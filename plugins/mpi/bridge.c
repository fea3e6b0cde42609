#include "bridge.h"

#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* ECCL calls the idle function only in long waits. A rank whose calls are all short must still poll
 * MPI, because a peer may be waiting for the rest of an MPI message from it. */
#define CALLS_PER_PROBE 32

/* The share of a wait that is spent polling MPI. Polling delays the end of the wait by at most this
 * share. */
#define IDLE_SHARE (1.0 / 16)
#define MAX_IDLE_SECONDS 2e-3

#define PAUSE_US 50

static int world_rank;
static MPI_Comm self;
static bool is_started;
static atomic_ullong served_calls, declined_calls, one_rank_calls;
static _Thread_local double last_idle; /* 0 at the start of a call */
static _Thread_local bool is_bridge_thread;

void bridge_start(void) {
  PMPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
  PMPI_Comm_split(MPI_COMM_SELF, 0, 0, &self);
  /* An error on `self` must go to the handler of the communicator that the program passed. */
  PMPI_Comm_set_errhandler(self, MPI_ERRORS_RETURN);
  is_started = true;
}

void bridge_finish(void) {
  PMPI_Comm_free(&self);
  if (world_rank == 0)
    bridge_log(ecclLogInfo,
               "served %llu of %llu collective calls; %llu of the rest had only one rank",
               served_calls, served_calls + declined_calls, one_rank_calls);
}

void bridge_log(ecclLogLevel_t level, const char *format, ...) {
  char text[1024];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  ecclLog(level, text);
}

struct thread_start {
  void (*run)(void *argument);
  void *argument;
};

static void *thread_main(void *allocated) {
  struct thread_start thread_start = *(struct thread_start *)allocated;
  free(allocated);
  is_bridge_thread = true;
  thread_start.run(thread_start.argument);
  return NULL;
}

bool bridge_start_thread(void (*run)(void *argument), void *argument) {
  struct thread_start *thread_start = malloc(sizeof *thread_start);
  if (!thread_start)
    return false;
  *thread_start = (struct thread_start){run, argument};
  sigset_t all;
  sigset_t before;
  pthread_t thread;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  bool has_started = pthread_create(&thread, NULL, thread_main, thread_start) == 0;
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (has_started)
    pthread_detach(thread);
  else
    free(thread_start);
  return has_started;
}

MPI_Comm bridge_self(void) {
  return self;
}

/* ---- Polling MPI ---- */

/* A probe that finds a message need not make progress, so this one asks for an unlikely tag. It
 * uses MPI_COMM_WORLD because MPICH makes no progress in a probe on a communicator of one rank. */
static void probe(void) {
  int found = 0;
  PMPI_Iprobe(world_rank, 32767, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
}

int bridge_idle(void *unused) {
  (void)unused;
  if (is_bridge_thread)
    return 0;
  double now = PMPI_Wtime();
  double share = last_idle > 0 ? (now - last_idle) * IDLE_SHARE : 0;
  double end = now + (share < MAX_IDLE_SECONDS ? share : MAX_IDLE_SECONDS);
  do
    probe();
  while ((last_idle = PMPI_Wtime()) < end);
  return 0;
}

COLD void bridge_pause(void) {
  bridge_idle(NULL);
  usleep(PAUSE_US);
}

void bridge_end_call(uint64_t number) {
  if (number % CALLS_PER_PROBE == 0)
    probe();
  last_idle = 0;
}

/* ---- Results ---- */

int bridge_count_declined(int outcome, MPI_Comm comm) {
  if (outcome != DECLINED)
    return outcome;
  atomic_fetch_add_explicit(&declined_calls, 1, memory_order_relaxed);
  int size = 0;
  int is_inter = 0;
  if (is_started && comm != MPI_COMM_NULL && PMPI_Comm_size(comm, &size) == MPI_SUCCESS &&
      size == 1 && PMPI_Comm_test_inter(comm, &is_inter) == MPI_SUCCESS && !is_inter)
    atomic_fetch_add_explicit(&one_rank_calls, 1, memory_order_relaxed);
  return outcome;
}

void bridge_count_served(uint64_t calls) {
  served_calls += calls;
}

bool bridge_errors_are_fatal(MPI_Comm comm) {
  MPI_Errhandler handler;
  if (PMPI_Comm_get_errhandler(comm, &handler) != MPI_SUCCESS)
    return false;
  bool are_fatal = handler == MPI_ERRORS_ARE_FATAL;
  PMPI_Errhandler_free(&handler);
  return are_fatal;
}

int bridge_report_result(MPI_Comm comm, ecclResult_t result) {
  if (result == ecclSuccess)
    return MPI_SUCCESS;
  /* ECCL has already logged the cause. */
  int code = result == ecclInvalidArgument ? MPI_ERR_ARG : MPI_ERR_OTHER;
  PMPI_Comm_call_errhandler(comm, code);
  return code;
}
