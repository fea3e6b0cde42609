#include "core/task.h"

#include "base/fork.h"
#include "base/lock.h"
#include "core/context.h"
#include "core/trace.h"

#include <stdlib.h>

static struct list scheduled = LIST_INITIALIZER(scheduled);
static int scheduled_count;
static struct list finished = LIST_INITIALIZER(finished);

AFTER_FORK_IN_CHILD() {
  list_init(&scheduled);
  list_init(&finished);
  scheduled_count = 0;
}

void task_schedule(struct task *task) {
  if (list_empty(&task->link)) {
    list_append(&scheduled, &task->link);
    scheduled_count++;
  }
}

void task_retire(struct task *task) {
  if (!list_empty(&task->link)) {
    list_remove(&task->link);
    scheduled_count--;
  }
}

bool tasks_exist(void) {
  return scheduled_count > 0;
}

void task_finish(struct request *request, bool failed) {
  request->failed = failed;
  list_move(&finished, &request->link);
}

/* Owners submit and start further requests, which must not happen in the middle of a turn. */
static bool report_finished(void) {
  bool any = false;
  for (struct request *request; (request = LIST_POP(&finished, struct request, link));) {
    struct comm_context *context = request->context;
    if (context->shared->trace)
      trace_finish(request);
    context->pending--;
    context->shared->pending--;
    context->shared->started -= request->started;
    struct error *own_error = request->own_error;
    request->done(request, request->failed ? request_error(request) : NULL);
    if (own_error)
      free(own_error);
    any = true;
  }
  return any;
}

void task_enter(struct task *task) {
  task->running = true;
  task->shared->running++;
}

void task_leave(struct task *task) {
  task->running = false;
  task->shared->running--;
  if (task->shared->closing)
    library_wake_sleepers();
}

static bool take_turn(struct task *task) {
  task_enter(task);
  bool moved = task->shared->trace ? trace_turn(task) : task->advance(task);
  task_leave(task);
  bool reported = report_finished();
  if (reported)
    library_wake_sleepers();
  return moved || reported;
}

bool tasks_advance(struct task *own) {
  bool moved = false;
  /* The list can change while a turn has released the lock, so it is rotated, not walked. */
  for (int turns = scheduled_count; turns > 0 && scheduled_count > 0; turns--) {
    struct task *task = CONTAINER_OF(scheduled.next, struct task, link);
    if (scheduled_count > 1)
      list_move(&scheduled, &task->link);
    if (!task->running && (task == own || !task->waiters))
      moved |= take_turn(task);
  }
  return moved;
}

void tasks_inspect(int64_t now) {
  LIST_FOR_EACH(struct task, task, &scheduled, link) {
    if (task->shared->trace)
      trace_inspect(task->shared, now);
    if (!task->running)
      task->inspect(task, now);
  }
}
