#include "core/task.h"

#include "base/fork.h"
#include "base/lock.h"
#include "core/trace.h"

#include <stdlib.h>

static struct list scheduled = LIST_INITIALIZER(scheduled);
static int scheduled_count;
static struct list finished = LIST_INITIALIZER(finished); /* requests */

AFTER_FORK_IN_CHILD() {
  list_init(&scheduled);
  list_init(&finished);
  scheduled_count = 0;
}

void task_init(struct task *task, const struct task_operations *operations,
               struct comm_shared *shared) {
  *task = (struct task){.operations = operations, .shared = shared};
  list_init(&task->link);
}

void task_schedule(struct task *task) {
  ASSERT_LOCKED();
  if (!task_is_scheduled(task)) {
    list_append(&scheduled, &task->link);
    scheduled_count++;
  }
}

void task_unschedule(struct task *task) {
  if (task_is_scheduled(task)) {
    list_remove(&task->link);
    scheduled_count--;
  }
}

bool tasks_are_scheduled(void) {
  return scheduled_count > 0;
}

/* ---- Requests ---- */

void task_submit(struct task *task, struct request *request, struct list *queue) {
  ASSERT_LOCKED();
  assert(!task->shared->closed);
  request->staging = NULL;
  request->waiting = NULL;
  request->timeout_ms = ECCL_CONFIG_UNDEF_INT;
  request->task = task;
  request->started = request->failed = request->has_warned = false;
  request->own_error = NULL;
  request->stalled_since = request->awaited_since = 0;
  request->trace_track = 0;
  request->context->outstanding++;
  task->shared->outstanding++;
  list_append(queue, &request->link);
}

void task_start(struct request *request) {
  assert(!request->started);
  /* The request has already finished, and is only waiting in `finished` to be reported. */
  if (request->failed)
    return;
  struct task *task = request->task;
  request->started = true;
  task->shared->started++;
  if (task->shared->trace)
    trace_start(request, task->busy_time);
  if (task->operations->start)
    task->operations->start(request);
  task_schedule(task);
}

void task_finish(struct request *request, bool failed) {
  assert(request->task->running);
  assert(failed ? request_error(request)->result != ecclSuccess : request->started);
  request->failed = failed;
  list_move(&finished, &request->link);
}

/* Owners submit and start further requests from `done`, which must not happen inside a turn. */
static bool report_finished(void) {
  bool any = false;
  for (struct request *request; (request = LIST_POP(&finished, struct request, link));) {
    struct comm_shared *shared = request->context->shared;
    if (shared->trace)
      trace_finish(request, request->task->busy_time);
    request->context->outstanding--;
    shared->outstanding--;
    shared->started -= request->started;
    assert(0 <= shared->started && shared->started <= shared->outstanding);
    struct error *own_error = request->own_error;
    request->done(request, request->failed ? request_error(request) : NULL);
    if (own_error)
      free(own_error);
    any = true;
  }
  return any;
}

/* ---- Turns ---- */

void task_enter(struct task *task) {
  ASSERT_LOCKED();
  assert(!task->running);
  task->running = true;
  task->shared->running_tasks++;
}

void task_leave(struct task *task) {
  ASSERT_LOCKED();
  task->running = false;
  task->shared->running_tasks--;
  if (task->shared->closing)
    library_wake_sleepers();
}

static bool take_turn(struct task *task) {
  int64_t start = task->shared->trace ? clock_now() : 0;
  task_enter(task);
  bool moved = task->operations->advance(task);
  task_leave(task);
  if (start && moved)
    task->busy_time += clock_now() - start;
  bool reported = report_finished();
  if (reported)
    library_wake_sleepers();
  return moved || reported;
}

bool tasks_advance(struct task *own) {
  bool moved = false;
  /* Other threads can change the list while a turn has released the lock, so it is rotated instead
   * of walked. */
  for (int turns = scheduled_count; turns > 0 && scheduled_count > 0; turns--) {
    struct task *task = CONTAINER_OF(scheduled.next, struct task, link);
    if (scheduled_count > 1)
      list_move(&scheduled, &task->link);
    if (!task->running && (task == own || !task->waiters))
      moved |= take_turn(task);
  }
  return connections_serve() || moved;
}

void tasks_inspect(int64_t now) {
  LIST_FOR_EACH(struct task, task, &scheduled, link) {
    if (task->shared->trace)
      trace_inspect(task->shared, now);
    if (!task->running)
      task->operations->inspect(task, now);
  }
}
