#include "core/waiter.h"

#include "base/lock.h"
#include "core/drivers.h"
#include "core/progress.h"
#include "net/event_loop.h"

/* ---- Roles ---- */

/* A thread that waits is either one of the drivers of all tasks, or has claimed its own. */
struct waiter {
  const struct wait *wait;
  struct idle_timer timer;
  bool is_driving, has_claim;
  bool takes_task_back, sleeps_with_idle_function; /* while it sleeps */
};

static bool prefers_claim(const struct task *task) {
  return task && task->may_be_claimed && backoff_may_spin();
}

/* Otherwise the progress thread would have to drive them, and take this thread's core for it. */
static bool other_tasks_need_driver(void) {
  return drivers_are_missing() && !drivers.progress_has_tasks;
}

static void drive_all_tasks(struct waiter *waiter) {
  library_make_whole();
  if (waiter->has_claim)
    task_unclaim(waiter->wait->task);
  waiter->has_claim = false;
  drivers.awake++;
}

static void choose_role(struct waiter *waiter) {
  struct task *task = waiter->wait->task;
  if (!task)
    return;
  if (waiter->has_claim && (!task_is_scheduled(task) || other_tasks_need_driver())) {
    drive_all_tasks(waiter);
  } else if (!waiter->has_claim && prefers_claim(task) && task_is_scheduled(task) &&
             !task->is_claimed && (tasks_unclaimed() == 1 || drivers.awake > 1)) {
    drivers.awake--;
    task_claim(task);
    waiter->has_claim = true;
  }
  if (waiter->has_claim)
    library_narrow(comm_shared_arena(task->shared));
}

/* ---- The idle function and the deadline ---- */

static bool has_idle_function(const struct comm_context *context) {
  return context && context->shared->idle.call;
}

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

/* The function may take long, or make a call that needs the same tasks. So this thread does not
 * count as their driver meanwhile. */
static void pause_for_idle_function(struct waiter *waiter) {
  const struct wait *wait = waiter->wait;
  if (waiter->has_claim)
    drive_all_tasks(waiter);
  if (!has_idle_function(wait->context(wait)))
    return;
  int counted = waiter->is_driving;
  drivers.awake -= counted;
  if (wait->task)
    wait->task->waiters -= counted;
  call_idle_function(wait->context(wait));
  drivers.awake += counted;
  if (wait->task)
    wait->task->waiters += counted;
}

/* Calls the idle function if it is due. Returns when to call this again, or 0 once the wait's
 * deadline has passed. */
static int64_t run_timers(struct waiter *waiter) {
  const struct wait *wait = waiter->wait;
  bool has_function = has_idle_function(wait->context(wait));
  if (!has_function && wait->deadline == NEVER)
    return NEVER;
  int64_t now = clock_now();
  if (now >= wait->deadline)
    return 0;
  if (!has_function)
    return wait->deadline;
  if (idle_timer_fires(&waiter->timer, now))
    pause_for_idle_function(waiter);
  return clock_earlier(wait->deadline, waiter->timer.due);
}

/* ---- Driving and sleeping ---- */

/* Returns false if the tasks stayed blocked for long, or if the deadline came first. */
static bool drive_until_over(struct waiter *waiter) {
  const struct wait *wait = waiter->wait;
  if (!waiter->has_claim || other_tasks_need_driver())
    drive_all_tasks(waiter);
  for (struct backoff backoff = {0};; choose_role(waiter)) {
    bool moved = waiter->has_claim ? task_advance_claimed(wait->task) : tasks_advance(wait->task);
    if (wait->is_over(wait))
      return true;
    if (!run_timers(waiter))
      return false;
    if (moved)
      backoff = (struct backoff){0};
    else if (!drivers_pause(&backoff, true))
      return false;
  }
}

static void stop_driving(struct waiter *waiter) {
  struct task *task = waiter->wait->task;
  if (!waiter->has_claim) {
    drivers.awake--;
    drivers.had_driver = true;
    return;
  }
  if (!task->is_private)
    library_make_whole();
  task_unclaim(task);
  waiter->has_claim = false;
}

static bool drive_as_waiter(struct waiter *waiter) {
  struct task *task = waiter->wait->task;
  if (task)
    task->waiters++;
  waiter->is_driving = true;
  bool is_over = drive_until_over(waiter);
  waiter->is_driving = false;
  if (!is_over)
    library_make_whole();
  stop_driving(waiter);
  if (task)
    task->waiters--;
  return is_over;
}

static bool has_task_moved(const struct waiter *waiter) {
  return waiter->takes_task_back && waiter->wait->task->has_moved;
}

/* A stream's next job may have an idle function that the previous one did not. */
static bool should_wake(const void *argument) {
  const struct waiter *waiter = argument;
  const struct wait *wait = waiter->wait;
  return wait->is_over(wait) || has_task_moved(waiter) ||
         (!waiter->sleeps_with_idle_function && has_idle_function(wait->context(wait)));
}

static void sleep_once(struct waiter *waiter, int64_t until) {
  waiter->sleeps_with_idle_function = has_idle_function(waiter->wait->context(waiter->wait));
  library_sleep_until(should_wake, waiter, clock_earlier(until, clock_now() + SECOND));
}

/* Leaves the tasks to the progress thread. Returns false if the deadline came first. */
static bool sleep_until_progress(struct waiter *waiter) {
  const struct wait *wait = waiter->wait;
  waiter->takes_task_back = prefers_claim(wait->task) && !wait->task->has_sleeper;
  if (waiter->takes_task_back)
    wait->task->has_sleeper = true;
  drivers.sleepers++;
  process_loop_interrupt();
  int64_t until = NEVER;
  while (!wait->is_over(wait) && (until = run_timers(waiter)) && !has_task_moved(waiter))
    if (!wait->is_over(wait))
      sleep_once(waiter, until);
  drivers.sleepers--;
  if (waiter->takes_task_back)
    wait->task->has_sleeper = wait->task->has_moved = false;
  return until != 0;
}

static void count_prompt_wait(int64_t issued_at) {
  bool is_prompt = clock_now() - issued_at < PROMPT_WAIT;
  if (is_prompt && drivers.prompt_waits == PROMPT_STREAK)
    return;
  library_widen();
  drivers.prompt_waits = is_prompt ? drivers.prompt_waits + 1 : 0;
}

/* The awaited call may depend on the streamed calls before it, so those need a driver now. Returns
 * whether `own` is private to this thread. */
static bool attend_to_streamed_calls(struct task *own) {
  bool has_parked_others = drivers_forget_parked(own);
  if (!library_lock_is_whole() && !has_parked_others && !drivers.issued_at) {
    if (own && task_unpark(own))
      count_prompt_wait(own->parked_at);
    return own && own->is_private;
  }
  if (own)
    task_make_public(own);
  library_make_whole();
  drivers_take_parked();
  if (drivers.issued_at)
    count_prompt_wait(drivers.issued_at);
  drivers.issued_at = 0;
  return false;
}

static void leave_remaining_tasks(const struct task *own) {
  if (!library_lock_is_whole()) {
    if ((own && task_is_scheduled(own)) || !drivers.progress_has_tasks)
      progress_hand_over();
    return;
  }
  /* This thread may have used up the wake-up requests of the progress thread. Renewing them here is
   * cheaper than waking that thread to do it. */
  if (drivers_are_missing() &&
      (!drivers.progress_has_tasks || drivers_request_wake_ups() || tasks_advance(NULL)))
    process_loop_interrupt();
}

bool progress_wait(const struct wait *wait) {
  struct task *task = wait->task;
  if (task)
    comm_shared_hold(task->shared);
  struct waiter waiter = {wait, .has_claim = attend_to_streamed_calls(task)};
  bool has_driven_to_end = false;
  while (!wait->is_over(wait) && !(has_driven_to_end = drive_as_waiter(&waiter)) &&
         sleep_until_progress(&waiter)) {
  }
  bool is_over = has_driven_to_end || wait->is_over(wait);
  if (has_driven_to_end)
    leave_remaining_tasks(task);
  if (task)
    comm_shared_drop(task->shared);
  return is_over;
}

void progress_short_sleep(struct comm_context *context, struct idle_timer *timer) {
  int64_t now = clock_now();
  int64_t until = now + TICK;
  if (has_idle_function(context)) {
    if (idle_timer_fires(timer, now)) {
      call_idle_function(context);
      return;
    }
    until = clock_earlier(until, timer->due);
  }
  progress_hand_over();
  drivers.short_sleepers++;
  library_sleep(until);
  drivers.short_sleepers--;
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
  request_note_caller(request);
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
