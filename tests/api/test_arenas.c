/* Threads that have a core each do not wait for each other. The linker routes the library's uses of
 * mutexes and condition variables through this file, which counts them. */
#include "support/call.h"
#include "support/harness.h"
#include "support/many_cores.h"
#include "support/message.h"
#include "support/random.h"
#include "support/tables.h"

#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CORES = 64, THREADS = 2, LONG_COUNT = 40000 };

static _Thread_local int mutex_locks;
static atomic_int sleeps, wake_ups;

/* NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses): the linker's names */
#define COUNT(counter, function, parameters, arguments)                                            \
  int __real_##function parameters;                                                                \
  int __wrap_##function parameters;                                                                \
  int __wrap_##function parameters {                                                               \
    counter++;                                                                                     \
    return __real_##function arguments;                                                            \
  }

COUNT(mutex_locks, pthread_mutex_lock, (pthread_mutex_t * mutex), (mutex))
COUNT(wake_ups, pthread_cond_signal, (pthread_cond_t * condition), (condition))
COUNT(sleeps, pthread_cond_timedwait,
      (pthread_cond_t * condition, pthread_mutex_t *mutex, const struct timespec *until),
      (condition, mutex, until))
/* NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses) */

static void run_threads(void *(*body)(void *), ecclComm_t *comms, int count) {
  pthread_t threads[MAX_RANKS];
  for (int i = 0; i < count; i++)
    threads[i] = start_thread(body, comms[i]);
  for (int i = 0; i < count; i++)
    await_thread(threads[i]);
}

static bool holds_on_any_rank(int condition, ecclComm_t comm) {
  SUCCEEDS(ecclAllReduce(&condition, &condition, 1, ecclInt32, ecclMax, comm, NULL));
  return condition;
}

/* ---- Calls without the library lock ---- */

/* First uses need the mutex, and so does a peer that the scheduler has held up. So the calls are
 * repeated until some in a row have needed none. */
static void repeat_until_no_mutex(struct call call, ecclComm_t comm, ecclStream_t stream) {
  call_prepare(&call, comm);
  for (bool has_locked = true; has_locked; has_locked = holds_on_any_rank(mutex_locks, comm)) {
    mutex_locks = 0;
    for (int i = 0; i < 4; i++) {
      SUCCEEDS(call_issue(&call, stream));
      SUCCEEDS(ecclStreamSynchronize(stream));
    }
  }
  call_verify(&call);
}

/* A sanitizer makes a long step so slow that the peer goes to sleep. */
static void *run_without_mutex(void *comm) {
  enum { LONGEST = SANITIZED ? 3000 : LONG_COUNT };
  for (enum kind kind = 0; kind < KIND_COUNT; kind++)
    for (size_t count = 2; count <= LONGEST; count *= LONGEST / 2)
      repeat_until_no_mutex((struct call){kind, ecclInt32, .count = count, .root = 1}, comm, NULL);
  return NULL;
}

static void ranks_as_threads_take_no_mutex(void) {
  ecclComm_t comms[THREADS];
  make_up_cores(0, CORES);
  SUCCEEDS(ecclCommInitAll(comms, THREADS));
  CHECK(table_arena(comms[0]) != table_arena(comms[1]));
  run_threads(run_without_mutex, comms, THREADS);
  for (int i = 0; i < THREADS; i++)
    leave(comms[i]);
}

/* Only a call that is waited for within microseconds is parked. */
static void a_stream_that_is_waited_for_at_once_takes_no_mutex(void) {
  make_up_cores(0, CORES);
  ecclComm_t comm = join();
  ecclStream_t stream = new_stream();
  repeat_until_no_mutex(sum_of(2), comm, stream);
  /* The call that is parked last must still run without a wait. */
  struct call call = sum_of(2);
  call_start(&call, comm, stream);
  EVENTUALLY(table_outstanding(comm) == 0);
  call_verify(&call);
  SUCCEEDS(ecclStreamDestroy(stream));
  leave(comm);
}

/* ---- Moving between arenas ---- */

static ecclComm_t own_comms[THREADS];

static void *call_until_apart(void *comm) {
  struct call call = sum_of(2000);
  call_prepare(&call, comm);
  while (holds_on_any_rank(table_arena(own_comms[0]) == table_arena(own_comms[1]), comm))
    SUCCEEDS(call_issue(&call, NULL));
  SUCCEEDS(call_issue(&call, NULL));
  call_verify(&call);
  return NULL;
}

/* The unread messages keep blocks of the pool that their communicator leaves. */
static void communicators_of_different_threads_move_apart(void) {
  enum { MESSAGES = 12, COUNT = 4000 };
  make_up_cores(0, CORES);
  for (int i = 0; i < THREADS; i++) {
    own_comms[i] = join();
    for (int tag = 0; tag < MESSAGES; tag++)
      send_message(COUNT, i + tag, 1 - my_rank, tag, own_comms[i]);
  }
  CHECK_EQUAL(table_arena(own_comms[0]), table_arena(own_comms[1]));
  run_threads(call_until_apart, own_comms, THREADS);
  for (int i = 0; i < THREADS; i++)
    for (int tag = 0; tag < MESSAGES; tag++)
      receive_message(COUNT, i + tag, 1 - my_rank, tag, own_comms[i]);
  run_threads(run_without_mutex, own_comms, 1);
  for (int i = 0; i < THREADS; i++)
    leave(own_comms[i]);
}

/* ---- Sleepers and claims ---- */

static void *receive_one(void *comm) {
  receive_message(1, 0, 0, 0, comm);
  return NULL;
}

static void a_completion_wakes_only_its_own_thread(void) {
  enum { SLEEPERS = 4 };
  ecclComm_t comms[SLEEPERS + 1];
  pthread_t threads[SLEEPERS];
  for (int i = 0; i <= SLEEPERS; i++)
    SUCCEEDS(ecclCommInitAll(&comms[i], 1));
  for (int i = 0; i < SLEEPERS; i++) {
    int before = sleeps;
    threads[i] = start_thread(receive_one, comms[i]);
    EVENTUALLY(sleeps > before);
  }
  wake_ups = 0;
  ecclStream_t stream = new_stream();
  for (int i = 0; i < 100; i++)
    SUCCEEDS(ecclBarrier(comms[SLEEPERS], stream));
  SUCCEEDS(ecclStreamDestroy(stream));
  /* This thread may have slept too. */
  CHECK(wake_ups <= 1);
  for (int i = 0; i < SLEEPERS; i++) {
    send_message(1, 0, 0, 0, comms[i]);
    await_thread(threads[i]);
  }
  for (int i = 0; i <= SLEEPERS; i++)
    leave(comms[i]);
}

static void *receive_from_rank_1(void *comm) {
  receive_message(1, 0, 1, 0, comm);
  return NULL;
}

/* The send makes progress on the task that the other thread sleeps on. */
static void a_timed_wait_ends_beside_a_sleeper(void) {
  ecclComm_t comms[2];
  make_up_cores(0, CORES);
  SUCCEEDS(ecclCommInitAll(comms, 2));
  send_message(1, 0, 1, 5, comms[0]);
  int before = sleeps;
  pthread_t sleeper = start_thread(receive_from_rank_1, comms[0]);
  EVENTUALLY(sleeps > before);
  ecclStream_t stream = new_stream();
  int *message = new_message(LONG_MESSAGE, 3);
  for (int round = 0; round < 5; round++) {
    SUCCEEDS(ecclSendTagged(message, LONG_MESSAGE, ecclInt32, 1, 1, comms[0], stream));
    RETURNS(ecclInProgress, ecclStreamSynchronizeFor(stream, 0));
    receive_message(LONG_MESSAGE, 3, 0, 1, comms[1]);
    SUCCEEDS(ecclStreamSynchronize(stream));
    sleep_ms(5);
  }
  receive_message(1, 0, 0, 5, comms[1]);
  send_message(1, 0, 0, 0, comms[1]);
  await_thread(sleeper);
  SUCCEEDS(ecclStreamDestroy(stream));
  free(message);
  leave(comms[0]);
  leave(comms[1]);
}

static int send_once(void *place) {
  ecclComm_t comm = *(ecclComm_t *)place;
  *(ecclComm_t *)place = NULL;
  if (comm)
    send_message(LONG_MESSAGE, 4, 1, 0, comm);
  return 0;
}

static void an_idle_function_may_use_the_awaited_task(void) {
  ecclComm_t for_idle_function = NULL;
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  config.idle = send_once;
  config.idleArg = &for_idle_function;
  make_up_cores(0, CORES);
  ecclComm_t comm = join_with(&config);
  if (my_rank == 0) {
    for_idle_function = comm;
    receive_from_rank_1(comm);
  } else {
    sleep_ms(30); /* the inner call goes to sleep too */
    receive_message(LONG_MESSAGE, 4, 0, 0, comm);
    send_message(1, 0, 0, 0, comm);
  }
  leave(comm);
}

static void a_parked_call_survives_a_rejection_from_another_arena(void) {
  ecclComm_t others[2];
  make_up_cores(0, CORES);
  ecclComm_t comm = join();
  SUCCEEDS(ecclCommInitAll(others, 2));
  SUCCEEDS(ecclCommFinalize(others[1]));
  ecclStream_t stream = new_stream();
  repeat_until_no_mutex(sum_of(2), comm, stream);
  SUCCEEDS(ecclBarrier(comm, stream));
  RETURNS(ecclInvalidUsage, ecclBarrier(others[1], stream));
  SUCCEEDS(ecclStreamSynchronize(stream));
  SUCCEEDS(ecclStreamDestroy(stream));
  leave(others[0]);
  leave(others[1]);
  leave(comm);
}

/* ---- The library lock among busy arenas ---- */

static atomic_bool must_stop;

static void *call_until_stopped(void *comm) {
  uint64_t random = 1;
  ecclStream_t stream = new_stream();
  for (int round = 0; round < 2 * KIND_COUNT || !holds_on_any_rank(must_stop, comm); round++) {
    struct call call = call_draw(round % KIND_COUNT, &random);
    call.count = draw_below(&random, round % 5 ? 300 : 20000);
    call_start(&call, comm, draw_below(&random, 2) ? stream : NULL);
    SUCCEEDS(ecclStreamSynchronize(stream));
    call_verify(&call);
  }
  SUCCEEDS(ecclStreamDestroy(stream));
  return NULL;
}

static void other_threads_create_query_and_fork_meanwhile(void) {
  enum { RANKS = 4 };
  ecclComm_t comms[RANKS];
  pthread_t threads[RANKS];
  make_up_cores(0, CORES);
  SUCCEEDS(ecclCommInitAll(comms, RANKS));
  for (int i = 0; i < RANKS; i++)
    threads[i] = start_thread(call_until_stopped, comms[i]);
  for (int round = 0; round < 20; round++) {
    ecclComm_t own;
    SUCCEEDS(ecclCommInitAll(&own, 1));
    call_run(sum_of(LONG_COUNT), own);
    leave(own);
    SUCCEEDS(async_error(comms[round % RANKS]));
    pid_t child = round % 5 || SANITIZED ? -1 : fork_dependent();
    if (child == 0)
      _exit(ecclBarrier(comms[0], NULL) != ecclInvalidUsage);
    int status = 0;
    CHECK(child < 0 || (waitpid(child, &status, 0) == child && status == 0));
  }
  must_stop = true;
  for (int i = 0; i < RANKS; i++)
    await_thread(threads[i]);
  for (int i = 0; i < RANKS; i++)
    leave(comms[i]);
}

enum { RUNNING };

static void *call_until_failure(void *comm) {
  struct call call = sum_of(LONG_COUNT);
  call_prepare(&call, comm);
  while (call_issue(&call, NULL) == ecclSuccess)
    mark(RUNNING);
  CHECK_CONTAINS(ecclGetLastError(NULL), "rank 1 revoked");
  call_release(&call);
  return NULL;
}

static void a_revocation_ends_the_calls_of_all_threads(void) {
  enum { RANKS = 3 };
  make_up_cores(0, CORES);
  for (int round = 0; round < 10; round++) {
    ecclComm_t comms[RANKS];
    pthread_t threads[RANKS];
    SUCCEEDS(ecclCommInitAll(comms, RANKS));
    for (int i = 0; i < RANKS; i++)
      threads[i] = start_thread(call_until_failure, comms[i]);
    await_marks(RUNNING, marks(RUNNING) + round);
    SUCCEEDS(ecclCommRevoke(comms[1], 0));
    for (int i = 0; i < RANKS; i++)
      await_thread(threads[i]);
    for (int i = 0; i < RANKS; i++)
      leave(comms[i]);
  }
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(ranks_as_threads_take_no_mutex, .ranks = 1),
      CASE(a_stream_that_is_waited_for_at_once_takes_no_mutex, .ranks = 1),
      CASE(communicators_of_different_threads_move_apart, .ranks = 2),
      CASE(a_completion_wakes_only_its_own_thread, .ranks = 1),
      CASE(a_timed_wait_ends_beside_a_sleeper, .ranks = 1),
      CASE(an_idle_function_may_use_the_awaited_task, .ranks = 2),
      CASE(a_parked_call_survives_a_rejection_from_another_arena, .ranks = 1),
      CASE(other_threads_create_query_and_fork_meanwhile, .ranks = 1),
      CASE(a_revocation_ends_the_calls_of_all_threads, .ranks = 1),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
