#include "core/progress.h"

#include "base/fork.h"
#include "base/lock.h"
#include "core/drivers.h"
#include "net/process.h"
#include "transport/dispatch.h"

#define CHECK_INTERVAL (500 * MILLISECOND)
#define SHORT_SLEEP MILLISECOND

#define PROGRESS_INITIALIZER                                                                       \
  { .comms = LIST_INITIALIZER(progress.comms), .deferred = LIST_INITIALIZER(progress.deferred) }

static struct progress {
  int users;
  bool stopping;
  pthread_t thread;
  struct list comms;
  struct list deferred; /* work items */
  bool is_in_deferred;
  int staging_jobs;
} progress = PROGRESS_INITIALIZER;

AFTER_FORK_IN_CHILD() {
  progress = (struct progress)PROGRESS_INITIALIZER;
}

static void run_deferred(void) {
  progress.is_in_deferred = true;
  work_items_run(&progress.deferred);
  progress.is_in_deferred = false;
}

/* Advances the tasks. Returns true once they are blocked and their peers have been asked for a
 * wake-up, and false if the thread has something else to do first. */
static bool drive(int64_t until) {
  struct backoff backoff = {0};
  while (drivers_are_missing() && list_empty(&progress.deferred)) {
    if (tasks_advance(NULL)) {
      if (clock_now() >= until)
        return false;
      backoff = (struct backoff){0};
      continue;
    }
    /* Yielding to a thread that computes would lose the core for a whole time slice. */
    bool may_yield = drivers.sleepers > 0 || progress.staging_jobs > 0;
    if (!drivers_pause(&backoff, may_yield)) {
      process_loop_forget_interrupt();
      if (drivers_request_wake_ups())
        return false;
      process_poll();
      return !tasks_advance(NULL);
    }
  }
  return false;
}

static void sleep_until_needed(int64_t next_tick, int64_t next_check) {
  drivers.progress_has_tasks = drivers_are_missing();
  drivers.has_issued |= tasks_were_parked();
  /* While another thread reads the data sockets, their packets must not wake this one too. */
  bool is_polling_paused = !drivers.progress_has_tasks && (drivers.awake || drivers.had_driver) &&
                           process_loop_has_data_sockets();
  drivers.progress_sleeps_briefly = drivers.has_issued && drivers.prompt_waits >= PROMPT_STREAK;
  drivers.had_driver = drivers.has_issued = false;

  int64_t until = is_polling_paused || tasks_are_scheduled() ? next_tick : next_check;
  process_loop_sleep(!is_polling_paused,
                     drivers.progress_sleeps_briefly ? clock_now() + SHORT_SLEEP : until);

  drivers_take_parked();
  bool is_call_unawaited = drivers.issued_at && clock_now() - drivers.issued_at > PROMPT_WAIT;
  if (drivers.progress_sleeps_briefly && is_call_unawaited)
    drivers.prompt_waits = 0;
  drivers.progress_has_tasks = drivers.progress_sleeps_briefly = false;
}

static void *progress_main(void *unused) {
  (void)unused;
  int64_t next_tick = 0;
  int64_t next_check = 0;
  bool was_blocked = false;
  library_lock();
  while (!progress.stopping) {
    process_poll();
    process_loop_forget_interrupt();
    run_deferred();
    int64_t now = clock_now();
    bool is_tick = now >= next_tick;
    if (is_tick) {
      next_tick = now + TICK;
      tasks_inspect(now);
    }
    if (now >= next_check) {
      next_check = now + CHECK_INTERVAL;
      LIST_FOR_EACH(struct comm_shared, shared, &progress.comms, link) {
        shared->hooks->check(shared);
      }
      dispatch_trim();
    }
    bool moved = (is_tick || drivers_are_missing()) && tasks_advance(NULL);
    if (drivers_are_missing()) {
      /* If a tick finds the tasks as blocked as they were, spinning again would only burn time. */
      bool is_still_blocked =
          was_blocked && is_tick && !moved && !drivers_request_wake_ups() && !tasks_advance(NULL);
      was_blocked = is_still_blocked || drive(next_tick);
      if (!was_blocked)
        continue;
    }
    if (drivers.short_sleepers)
      library_wake_sleepers();
    if (list_empty(&progress.deferred) && !progress.stopping)
      sleep_until_needed(next_tick, next_check);
  }
  run_deferred(); /* an event's callback may be due when the last stream is destroyed */
  library_unlock();
  return NULL;
}

ecclResult_t progress_acquire(struct error *error) {
  ASSERT_LOCKED();
  while (progress.stopping)
    library_sleep(clock_now() + TICK);
  if (!progress.users) {
    TRY(process_loop_open(error));
    if (thread_start(&progress.thread, "eccl-progress", progress_main, NULL, error)) {
      process_loop_close();
      return error->result;
    }
  }
  progress.users++;
  return ecclSuccess;
}

void progress_release(void) {
  assert(progress.users > 0);
  if (--progress.users)
    return;
  progress.stopping = true;
  process_loop_interrupt();
  library_unlock();
  pthread_join(progress.thread, NULL);
  library_lock();
  process_loop_close();
  progress.stopping = false;
  library_wake_sleepers();
}

void progress_add_comm(struct comm_shared *shared) {
  list_append(&progress.comms, &shared->link);
}

const struct list *progress_comms(void) {
  return &progress.comms;
}

void progress_hand_over(void) {
  if (drivers_are_missing()) {
    library_widen();
    process_loop_interrupt();
  }
}

void progress_hand_over_soon(void) {
  if (!drivers_expect_wait() || drivers.sleepers)
    progress_hand_over();
}

void progress_hand_over_issued(struct task *task) {
  int64_t now = clock_now();
  bool is_wait_expected = drivers_expect_wait();
  if (task && task->is_private && is_wait_expected) {
    drivers_park(task, now);
    return;
  }
  library_widen();
  if (task)
    task_make_public(task);
  drivers.has_issued = true;
  if (!is_wait_expected)
    progress_hand_over();
  /* The wake-up alone can take most of PROMPT_WAIT, and would then keep the streak from starting.
   */
  drivers.issued_at = is_wait_expected ? now : clock_now();
}

void progress_expedite(void) {
  drivers_take_parked();
  drivers.prompt_waits = 0;
  if (drivers.progress_sleeps_briefly)
    progress_hand_over();
}

void progress_count_staging(int change) {
  progress.staging_jobs += change;
}

void progress_defer(struct work_item *work) {
  ASSERT_LOCKED();
  list_append(&progress.deferred, &work->link);
  if (!drivers.progress_sleeps_briefly)
    progress_wake();
}

void progress_wake(void) {
  process_loop_interrupt();
}

ecclResult_t progress_check_may_block(struct error *error) {
  if (progress.is_in_deferred && pthread_equal(pthread_self(), progress.thread))
    return error_set(error, ecclInvalidUsage,
                     "a stream's callback must not make a call that blocks");
  return ecclSuccess;
}
