#include "support/job.h"

#include "support/check.h"
#include "support/job_state.h"

#include <linux/futex.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

int my_rank, rank_count;
struct job_state *job_state;

/* The sleep has a time limit, since a rank may be killed between its increment and its wake-up. */
static void await_counter(atomic_int *counter, int count) {
  for (int seen; (seen = atomic_load(counter)) < count;)
    syscall(SYS_futex, counter, FUTEX_WAIT, seen, &(struct timespec){.tv_nsec = 50000000});
}

static void wake_waiters(atomic_int *counter) {
  syscall(SYS_futex, counter, FUTEX_WAKE, INT_MAX);
}

void job_barrier(void) {
  int arrival = atomic_fetch_add(&job_state->arrivals, 1);
  if ((arrival + 1) % rank_count == 0)
    wake_waiters(&job_state->arrivals);
  await_counter(&job_state->arrivals, (arrival / rank_count + 1) * rank_count);
}

void job_broadcast(void *data, size_t bytes) {
  CHECK(bytes <= sizeof job_state->broadcast_data);
  if (my_rank == 0)
    memcpy(job_state->broadcast_data, data, bytes);
  job_barrier();
  memcpy(data, job_state->broadcast_data, bytes);
  job_barrier();
}

void mark(int milestone) {
  atomic_fetch_add(&job_state->marks[milestone], 1);
  wake_waiters(&job_state->marks[milestone]);
}

int marks(int milestone) {
  return atomic_load(&job_state->marks[milestone]);
}

void await_marks(int milestone, int count) {
  await_counter(&job_state->marks[milestone], count);
}

void die(void) {
  job_state->meant_to_die[my_rank] = true;
  raise(SIGKILL);
}

void set_variable(const char *name, const char *value) {
  CHECK_EQUAL(value ? setenv(name, value, 1) : unsetenv(name), 0);
}

ecclUniqueId shared_id(void) {
  ecclUniqueId id = {0};
  if (my_rank == 0)
    SUCCEEDS(ecclGetUniqueId(&id));
  job_broadcast(&id, sizeof id);
  return id;
}

ecclComm_t join(void) {
  ecclComm_t comm = NULL;
  SUCCEEDS(ecclCommInitRank(&comm, rank_count, shared_id(), my_rank));
  return comm;
}

ecclComm_t join_with(const ecclConfig_t *config) {
  ecclComm_t comm = NULL;
  SUCCEEDS(ecclCommInitRankConfig(&comm, rank_count, shared_id(), my_rank, config));
  return comm;
}

ecclComm_t join_with_algorithm(const char *collective, const char *algorithm) {
  char choice[128];
  snprintf(choice, sizeof choice, "%s:%s", collective, algorithm);
  set_variable("ECCL_ALGO", choice);
  return join();
}

void leave(ecclComm_t comm) {
  SUCCEEDS(ecclCommDestroy(comm));
}

ecclStream_t new_stream(void) {
  ecclStream_t stream = NULL;
  SUCCEEDS(ecclStreamCreate(&stream));
  return stream;
}

ecclEvent_t new_event(void) {
  ecclEvent_t event = NULL;
  SUCCEEDS(ecclEventCreate(&event));
  return event;
}

ecclResult_t async_error(ecclComm_t comm) {
  ecclResult_t error = ecclInternalError;
  SUCCEEDS(ecclCommGetAsyncError(comm, &error));
  return error;
}

void leave_together(ecclComm_t comm) {
  job_barrier();
  leave(comm);
}

pthread_t start_thread(void *(*body)(void *), void *argument) {
  pthread_t thread;
  CHECK_EQUAL(pthread_create(&thread, NULL, body, argument), 0);
  return thread;
}

void await_thread(pthread_t thread) {
  CHECK_EQUAL(pthread_join(thread, NULL), 0);
}
