#include "core/progress.h"

#include "base/fork.h"
#include "base/lock.h"
#include "base/wait.h"
#include "core/context.h"
#include "fault/fault.h"
#include "net/process.h"

/* How often stalled tasks are inspected, and how long a socket or a missed wake-up can be kept
 * waiting. */
#define TICK (20 * MILLISECOND)
#define AUDIT_INTERVAL (500 * MILLISECOND)
#define YIELDS_PER_POLL 16

/* Waking the progress thread costs microseconds, which are wasted on a program that waits for each
 * streamed call at once. After a few such calls the thread is left to find the next by itself, in
 * naps.
 */
#define PROMPT_WAIT (20 * MICROSECOND)
#define PROMPT_STREAK 4
#define NAP MILLISECOND

static struct progress {
  int users;
  bool stopping;
  pthread_t thread;
  int drivers;           /* waiting threads that are awake */
  int sleepers;          /* ... and that are not */
  bool driven;           /* there has been a driver since the progress thread last slept */
  bool on_duty;          /* the progress thread sleeps with wake-ups requested and a tick due */
  bool in_deferred_call; /* on the progress thread */
  struct list deferred_calls;
  int staging; /* jobs; see progress_count_staging */
  int nappers; /* threads in progress_short_sleep */

  int64_t issued_at; /* the latest streamed call; 0 once a thread has waited */
  int prompt_waits;  /* in a row */
  bool issued;       /* since the progress thread last slept */
  bool naps;
} progress = {.deferred_calls = LIST_INITIALIZER(progress.deferred_calls)};

AFTER_FORK_IN_CHILD() {
  progress = (struct progress){.deferred_calls = LIST_INITIALIZER(progress.deferred_calls)};
}

/* Returns false when it is time to sleep. */
static bool pause_once(struct backoff *backoff, bool may_yield) {
  library_unlock();
  bool spun = backoff_spin(backoff);
  bool yielded = !spun && may_yield && backoff_yield(backoff);
  library_lock();
  if (yielded && backoff->yields % YIELDS_PER_POLL == 0)
    process_poll();
  return spun || yielded;
}

/* Asks the peers to wake this process. True if the tasks moved instead. */
static bool request_wake_ups(void) {
  transport_wants_wake = true;
  bool moved = tasks_advance(NULL);
  transport_wants_wake = false;
  return moved;
}

/* ---- The progress thread ---- */

static void run_deferred_calls(void) {
  progress.in_deferred_call = true;
  work_items_run(&progress.deferred_calls);
  progress.in_deferred_call = false;
}

static bool has_duty(void) {
  return tasks_exist() && !progress.drivers;
}

/* Drives the tasks until they are stuck (true) or something else needs doing (false). */
static bool drive(int64_t until) {
  struct backoff backoff = {0};
  while (has_duty() && list_empty(&progress.deferred_calls)) {
    if (tasks_advance(NULL)) {
      if (clock_now() >= until)
        return false;
      backoff = (struct backoff){0};
      /* To yield to a thread that computes is to lose the core for a whole time slice. */
    } else if (!pause_once(&backoff, progress.sleepers > 0 || progress.staging > 0)) {
      if (request_wake_ups())
        return false;
      process_poll();
      return !tasks_advance(NULL);
    }
  }
  return false;
}

static void sleep_until_needed(int64_t next_tick, int64_t next_audit) {
  /* A thread that is reading the data sockets itself must not have to share them. */
  progress.on_duty = has_duty();
  bool stands_back =
      !progress.on_duty && (progress.drivers || progress.driven) && process_loop_has_data_sockets();
  progress.driven = false;
  progress.naps = progress.issued && progress.prompt_waits >= PROMPT_STREAK;
  progress.issued = false;
  int64_t until = stands_back || tasks_exist() ? next_tick : next_audit;
  process_loop_sleep(!stands_back, progress.naps ? clock_now() + NAP : until);
  if (progress.naps && progress.issued_at && clock_now() - progress.issued_at > PROMPT_WAIT)
    progress.prompt_waits = 0;
  progress.on_duty = progress.naps = false;
}

static void *progress_main(void *unused) {
  (void)unused;
  int64_t next_tick = 0;
  int64_t next_audit = 0;
  bool was_stuck = false;
  library_lock();
  while (!progress.stopping) {
    process_poll();
    run_deferred_calls();
    int64_t now = clock_now();
    bool ticks = now >= next_tick;
    if (ticks) {
      next_tick = now + TICK;
      tasks_inspect(now);
    }
    if (now >= next_audit) {
      next_audit = now + AUDIT_INTERVAL;
      comm_shared_check_all();
    }
    bool moved = (ticks || has_duty()) && tasks_advance(NULL);
    if (has_duty()) {
      /* Tasks that a tick finds as stuck as before are not worth spinning for again. */
      bool still_stuck =
          was_stuck && ticks && !moved && !request_wake_ups() && !tasks_advance(NULL);
      was_stuck = still_stuck || drive(next_tick);
      if (!was_stuck)
        continue;
    }
    if (progress.nappers)
      library_wake_sleepers();
    if (list_empty(&progress.deferred_calls) && !progress.stopping)
      sleep_until_needed(next_tick, next_audit);
  }
  run_deferred_calls(); /* an event's callback may be due when the last stream is destroyed */
  library_unlock();
  return NULL;
}

ecclResult_t progress_acquire(struct error *error) {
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

void progress_hand_over(void) {
  if (has_duty())
    process_loop_interrupt();
}

void progress_hand_over_issued(void) {
  progress.issued_at = clock_now();
  progress.issued = true;
  if (!progress.naps || progress.prompt_waits < PROMPT_STREAK)
    progress_hand_over();
}

void progress_expedite(void) {
  progress.prompt_waits = 0;
  if (progress.naps)
    progress_hand_over();
}

void progress_count_staging(int change) {
  progress.staging += change;
}

void progress_defer(struct work_item *deferred) {
  list_append(&progress.deferred_calls, &deferred->link);
  process_loop_interrupt();
}

ecclResult_t progress_check_may_block(struct error *error) {
  if (progress.in_deferred_call && pthread_equal(pthread_self(), progress.thread))
    return error_set(error, ecclInvalidUsage,
                     "a stream's callback must not make a call that blocks");
  return ecclSuccess;
}

/* ---- Waiting threads ---- */

static void call_idle_function(struct comm_context *context) {
  struct idle_function idle = context->shared->idle;
  struct comm_shared *shared = comm_shared_hold(context->shared);
  library_unlock();
  bool cancels = idle.call(idle.argument) != 0;
  library_lock();
  if (cancels && !shared->closed) {
    fault_revoke(context, "was cancelled by its idle function and revoked the communicator");
    progress_hand_over();
  }
  comm_shared_drop(shared);
}

/* Calls the idle function if it is due. Returns when to look again, or 0 past the deadline. */
static int64_t keep_time(const struct wait *wait, struct idle_timer *timer) {
  struct comm_context *context = wait->context(wait);
  bool idles = context && context->shared->idle.call;
  if (!idles && wait->deadline == NEVER)
    return NEVER;
  int64_t now = clock_now();
  if (now >= wait->deadline)
    return 0;
  if (!idles)
    return wait->deadline;
  if (idle_timer_fires(timer, now))
    call_idle_function(context);
  return clock_earlier(wait->deadline, timer->due);
}

/* False if the tasks got stuck, or the deadline came, before the wait was over. */
static bool drive_until_over(const struct wait *wait, struct idle_timer *timer) {
  struct backoff backoff = {0};
  for (;;) {
    bool moved = tasks_advance(wait->task);
    if (wait->is_over(wait))
      return true;
    if (!keep_time(wait, timer))
      return false;
    if (moved)
      backoff = (struct backoff){0};
    else if (!pause_once(&backoff, true))
      return false;
  }
}

static bool sleep_until_over(const struct wait *wait, struct idle_timer *timer) {
  progress.sleepers++;
  process_loop_interrupt();
  for (int64_t until = 0; !wait->is_over(wait) && (until = keep_time(wait, timer));)
    if (!wait->is_over(wait))
      library_sleep(clock_earlier(until, clock_now() + SECOND));
  progress.sleepers--;
  return wait->is_over(wait);
}

void progress_short_sleep(struct comm_context *context, struct idle_timer *timer) {
  int64_t now = clock_now();
  int64_t until = now + TICK;
  if (context && context->shared->idle.call) {
    if (idle_timer_fires(timer, now)) {
      call_idle_function(context);
      return;
    }
    until = clock_earlier(until, timer->due);
  }
  progress_hand_over();
  progress.nappers++;
  library_sleep(until);
  progress.nappers--;
}

static void judge_promptness(void) {
  bool is_prompt = clock_now() - progress.issued_at < PROMPT_WAIT;
  progress.prompt_waits =
      is_prompt ? progress.prompt_waits + (progress.prompt_waits < PROMPT_STREAK) : 0;
  progress.issued_at = 0;
}

bool progress_wait(const struct wait *wait) {
  if (progress.issued_at)
    judge_promptness();
  if (wait->is_over(wait))
    return true;
  struct task *task = wait->task;
  if (task) {
    comm_shared_hold(task->shared);
    task->waiters++;
  }
  struct idle_timer timer = {0};
  progress.drivers++;
  bool over = drive_until_over(wait, &timer);
  progress.drivers--;
  progress.driven = true;
  if (task) {
    task->waiters--;
    comm_shared_drop(task->shared);
  }
  if (!over)
    return sleep_until_over(wait, &timer);
  /* Renewing the requests here is cheaper than waking the progress thread to do it. */
  if (has_duty() && (!progress.on_duty || request_wake_ups() || tasks_advance(NULL)))
    process_loop_interrupt();
  return true;
}
