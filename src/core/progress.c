#include "core/progress.h"

#include "base/fork.h"
#include "base/lock.h"
#include "net/process.h"
#include "transport/dispatch.h"

/* How often scheduled tasks are inspected. It also bounds the delay after a missed wake-up. */
#define TICK (20 * MILLISECOND)
#define CHECK_INTERVAL (500 * MILLISECOND)
#define YIELDS_PER_POLL 16

/* Waking the progress thread costs microseconds. They are wasted if the program waits for each
 * streamed call at once, and so drives it itself. After PROMPT_STREAK waits that each began within
 * PROMPT_WAIT of the call, the thread is no longer woken, and takes short sleeps instead. */
#define PROMPT_WAIT (20 * MICROSECOND)
#define PROMPT_STREAK 4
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

  int drivers;        /* waiting threads that are awake, and advance the tasks */
  int sleepers;       /* waiting threads that are asleep */
  int short_sleepers; /* threads in progress_short_sleep */
  bool had_driver;    /* since the progress thread last slept */
  bool is_active;     /* it sleeps with tasks in its care, and has asked the peers to wake it */

  int64_t issued_at; /* the time of the last streamed call; 0 once a thread has waited */
  int prompt_waits;  /* in a row */
  bool has_issued;   /* a streamed call was made since the progress thread last slept */
  bool is_in_short_sleep;
} progress = PROGRESS_INITIALIZER;

AFTER_FORK_IN_CHILD() {
  progress = (struct progress)PROGRESS_INITIALIZER;
  transport_wants_wake = 0;
}

/* Spins or yields once, without the lock. Returns false when it is time to sleep instead. */
static bool pause_once(struct backoff *backoff, bool may_yield) {
  library_unlock();
  bool spun = backoff_spin(backoff);
  bool yielded = !spun && may_yield && backoff_yield(backoff);
  library_lock();
  if (yielded && backoff->yields % YIELDS_PER_POLL == 0)
    process_poll();
  return spun || yielded;
}

/* Has every blocked channel ask its peer to wake this process. Returns true if a task made progress
 * instead, in which case some channels may not have asked. */
static bool request_wake_ups(void) {
  transport_wants_wake++;
  bool moved = tasks_advance(NULL);
  transport_wants_wake--;
  return moved;
}

static bool has_undriven_tasks(void) {
  return tasks_are_scheduled() && !progress.drivers;
}

/* ---- The progress thread ---- */

static void run_deferred(void) {
  progress.is_in_deferred = true;
  work_items_run(&progress.deferred);
  progress.is_in_deferred = false;
}

/* Advances the tasks. Returns true once they are blocked and their peers have been asked for a
 * wake-up, and false if the thread has something else to do first. */
static bool drive(int64_t until) {
  struct backoff backoff = {0};
  while (has_undriven_tasks() && list_empty(&progress.deferred)) {
    if (tasks_advance(NULL)) {
      if (clock_now() >= until)
        return false;
      backoff = (struct backoff){0};
      continue;
    }
    /* Yielding to a thread that computes would lose the core for a whole time slice. */
    bool may_yield = progress.sleepers > 0 || progress.staging_jobs > 0;
    if (!pause_once(&backoff, may_yield)) {
      process_loop_forget_interrupt();
      if (request_wake_ups())
        return false;
      process_poll();
      return !tasks_advance(NULL);
    }
  }
  return false;
}

static void sleep_until_needed(int64_t next_tick, int64_t next_check) {
  progress.is_active = has_undriven_tasks();
  /* While another thread reads the data sockets, their packets must not wake this one too. */
  bool is_polling_paused = !progress.is_active && (progress.drivers || progress.had_driver) &&
                           process_loop_has_data_sockets();
  progress.is_in_short_sleep = progress.has_issued && progress.prompt_waits >= PROMPT_STREAK;
  progress.had_driver = progress.has_issued = false;

  int64_t until = is_polling_paused || tasks_are_scheduled() ? next_tick : next_check;
  process_loop_sleep(!is_polling_paused,
                     progress.is_in_short_sleep ? clock_now() + SHORT_SLEEP : until);

  bool is_call_unawaited = progress.issued_at && clock_now() - progress.issued_at > PROMPT_WAIT;
  if (progress.is_in_short_sleep && is_call_unawaited)
    progress.prompt_waits = 0;
  progress.is_active = progress.is_in_short_sleep = false;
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
    bool moved = (is_tick || has_undriven_tasks()) && tasks_advance(NULL);
    if (has_undriven_tasks()) {
      /* If a tick finds the tasks as blocked as they were, spinning again would only burn time. */
      bool is_still_blocked =
          was_blocked && is_tick && !moved && !request_wake_ups() && !tasks_advance(NULL);
      was_blocked = is_still_blocked || drive(next_tick);
      if (!was_blocked)
        continue;
    }
    if (progress.short_sleepers)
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
  ASSERT_LOCKED();
  if (has_undriven_tasks())
    process_loop_interrupt();
}

void progress_hand_over_issued(void) {
  progress.issued_at = clock_now();
  progress.has_issued = true;
  if (!progress.is_in_short_sleep || progress.prompt_waits < PROMPT_STREAK)
    progress_hand_over();
}

void progress_expedite(void) {
  progress.prompt_waits = 0;
  if (progress.is_in_short_sleep)
    progress_hand_over();
}

void progress_count_staging(int change) {
  progress.staging_jobs += change;
}

void progress_defer(struct work_item *work) {
  ASSERT_LOCKED();
  list_append(&progress.deferred, &work->link);
  process_loop_interrupt();
}

ecclResult_t progress_check_may_block(struct error *error) {
  if (progress.is_in_deferred && pthread_equal(pthread_self(), progress.thread))
    return error_set(error, ecclInvalidUsage,
                     "a stream's callback must not make a call that blocks");
  return ecclSuccess;
}

/* ---- Waiting threads ---- */

static void call_idle_function(struct comm_context *context) {
  struct comm_shared *shared = comm_shared_hold(context->shared);
  struct idle_function idle = shared->idle;
  library_unlock();
  bool cancels = idle.call(idle.argument) != 0;
  library_lock();
  if (cancels && !shared->closed) {
    shared->hooks->cancel(context);
    progress_hand_over();
  }
  comm_shared_drop(shared);
}

/* Calls the idle function if it is due. Returns when to call this again, or 0 once the wait's
 * deadline has passed. */
static int64_t run_timers(const struct wait *wait, struct idle_timer *timer) {
  struct comm_context *context = wait->context(wait);
  bool has_idle_function = context && context->shared->idle.call;
  if (!has_idle_function && wait->deadline == NEVER)
    return NEVER;
  int64_t now = clock_now();
  if (now >= wait->deadline)
    return 0;
  if (!has_idle_function)
    return wait->deadline;
  if (idle_timer_fires(timer, now))
    call_idle_function(context);
  return clock_earlier(wait->deadline, timer->due);
}

/* Returns false if the tasks stayed blocked for long, or if the deadline came first. */
static bool drive_until_over(const struct wait *wait, struct idle_timer *timer) {
  struct backoff backoff = {0};
  for (;;) {
    bool moved = tasks_advance(wait->task);
    if (wait->is_over(wait))
      return true;
    if (!run_timers(wait, timer))
      return false;
    if (moved)
      backoff = (struct backoff){0};
    else if (!pause_once(&backoff, true))
      return false;
  }
}

/* Leaves the tasks to the progress thread. */
static bool sleep_until_over(const struct wait *wait, struct idle_timer *timer) {
  progress.sleepers++;
  process_loop_interrupt();
  for (int64_t until = 0; !wait->is_over(wait) && (until = run_timers(wait, timer));)
    if (!wait->is_over(wait))
      library_sleep(clock_earlier(until, clock_now() + SECOND));
  progress.sleepers--;
  return wait->is_over(wait);
}

static void count_prompt_wait(void) {
  if (clock_now() - progress.issued_at >= PROMPT_WAIT)
    progress.prompt_waits = 0;
  else if (progress.prompt_waits < PROMPT_STREAK)
    progress.prompt_waits++;
  progress.issued_at = 0;
}

bool progress_wait(const struct wait *wait) {
  ASSERT_LOCKED();
  if (progress.issued_at)
    count_prompt_wait();
  if (wait->is_over(wait))
    return true;
  struct task *task = wait->task;
  if (task) {
    comm_shared_hold(task->shared);
    task->waiters++;
  }
  struct idle_timer timer = {0};
  progress.drivers++;
  bool is_over = drive_until_over(wait, &timer);
  progress.drivers--;
  progress.had_driver = true;
  if (task) {
    task->waiters--;
    comm_shared_drop(task->shared);
  }
  if (!is_over)
    return sleep_until_over(wait, &timer);
  /* This thread may have used up the wake-up requests of the progress thread. Renewing them here is
   * cheaper than waking that thread to do it. */
  if (has_undriven_tasks() && (!progress.is_active || request_wake_ups() || tasks_advance(NULL)))
    process_loop_interrupt();
  return true;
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
  progress.short_sleepers++;
  library_sleep(until);
  progress.short_sleepers--;
}

/* ---- Waiting for one request, or for all of a context ---- */

struct context_wait {
  struct wait wait;
  struct comm_context *context;
  bool is_request_done;
  struct error *error; /* of the request */
};

static struct comm_context *awaited_context(const struct wait *wait) {
  return CONTAINER_OF(wait, struct context_wait, wait)->context;
}

static void note_request_done(struct request *request, const struct error *error) {
  struct context_wait *waiter = request->owner;
  waiter->is_request_done = true;
  if (error)
    *waiter->error = *error;
}

static bool is_request_done(const struct wait *wait) {
  return CONTAINER_OF(wait, struct context_wait, wait)->is_request_done;
}

ecclResult_t progress_run(struct request *request, struct error *error) {
  struct context_wait waiter = {
      {is_request_done, awaited_context, request->task, NEVER}, request->context, .error = error};
  error->result = ecclSuccess;
  request->done = note_request_done;
  request->owner = &waiter;
  task_start(request);
  progress_wait(&waiter.wait);
  request->owner = NULL;
  return error->result;
}

static bool is_flushed(const struct wait *wait) {
  const struct comm_context *context = awaited_context(wait);
  const struct comm_shared *shared = context->shared;
  if (context->is_pair)
    return !context->outstanding;
  return !shared->outstanding && !(shared->closing && shared->running_tasks);
}

void progress_flush(struct comm_context *context) {
  struct context_wait waiter = {{is_flushed, awaited_context, NULL, NEVER}, .context = context};
  context->flushers++;
  /* progress_wait may release the lock once more after the wait is over. */
  while (!is_flushed(&waiter.wait))
    progress_wait(&waiter.wait);
  context->flushers--;
}
