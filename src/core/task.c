#include "core/task.h"

#include "base/fork.h"
#include "base/lock.h"
#include "core/trace.h"

#include <stdlib.h>

/* The tasks that are scheduled and not private. A claimed one stays until it is unclaimed. */
static struct list listed = LIST_INITIALIZER(listed);
static int listed_count, unclaimed_count;

static struct parking {
  _Alignas(SHARING_DISTANCE) struct list tasks;
  bool was_used;
} parkings[MAX_ARENAS];
static int parking_count; /* the arenas from this number on have parked no task */

AFTER_FORK_IN_CHILD() {
  parking_count = 0;
  list_init(&listed);
  listed_count = unclaimed_count = 0;
}

void task_init(struct task *task, const struct task_operations *operations,
               struct comm_shared *shared) {
  *task = (struct task){.operations = operations, .shared = shared};
  list_init(&task->link);
  list_init(&task->parked_link);
  list_init(&task->finished);
}

/* ---- Scheduling and claiming ---- */

static bool is_listed(const struct task *task) {
  return !list_empty(&task->link);
}

static void add_to_list(struct task *task) {
  library_widen();
  if (is_listed(task))
    return;
  list_append(&listed, &task->link);
  listed_count++;
  unclaimed_count += !task->is_claimed;
}

static void remove_from_list(struct task *task) {
  ASSERT_LOCKED();
  list_remove(&task->link);
  listed_count--;
  unclaimed_count -= !task->is_claimed;
}

void task_schedule(struct task *task) {
  if (!task->is_private && !is_listed(task))
    add_to_list(task);
  task->is_scheduled = true;
}

void task_unschedule(struct task *task) {
  task->is_scheduled = task->is_blocked = false;
  if (!task->is_claimed && is_listed(task))
    remove_from_list(task);
}

void task_claim(struct task *task) {
  ASSERT_LOCKED();
  assert(is_listed(task) && !task->is_claimed);
  task->is_claimed = true;
  unclaimed_count--;
}

void task_unclaim(struct task *task) {
  assert(task->is_claimed);
  if (is_listed(task))
    remove_from_list(task);
  task->is_claimed = task->is_private = false;
  if (task->is_scheduled)
    add_to_list(task);
}

bool tasks_are_scheduled(void) {
  return listed_count > 0;
}

int tasks_unclaimed(void) {
  return unclaimed_count;
}

/* ---- Private tasks ---- */

void task_park(struct task *task, int64_t now) {
  assert(task->is_private && !task->waiters);
  int number = arena_number(comm_shared_arena(task->shared));
  if (parking_count <= number)
    library_widen();
  for (; parking_count <= number; parking_count++)
    list_init(&parkings[parking_count].tasks);
  list_append(&parkings[number].tasks, &task->parked_link);
  parkings[number].was_used = true;
  task->parked_at = now;
}

bool task_unpark(struct task *task) {
  bool was_parked = task_is_parked(task);
  list_remove(&task->parked_link);
  return was_parked;
}

void task_make_public(struct task *task) {
  if (!task->is_private)
    return;
  /* A thread that is still waiting since an earlier call does not have a parked task's claim. */
  bool has_claimant = !task_unpark(task) && task->waiters;
  task->is_private = false;
  if (has_claimant)
    add_to_list(task);
  else
    task_unclaim(task);
}

int64_t tasks_make_parked_public(void) {
  int64_t first = NEVER;
  for (int number = 0; number < parking_count; number++) {
    LIST_FOR_EACH(struct task, task, &parkings[number].tasks, parked_link) {
      first = clock_earlier(first, task->parked_at);
      task_make_public(task);
    }
  }
  return first == NEVER ? 0 : first;
}

bool tasks_were_parked(void) {
  bool any = false;
  for (int number = 0; number < parking_count; number++) {
    any |= parkings[number].was_used;
    parkings[number].was_used = false;
  }
  return any;
}

/* A task that is private, but neither awaited nor parked, is getting the requests of one group. */
static void update_privacy(struct task *task) {
  if (task->waiters || task_is_parked(task))
    task_make_public(task);
  else if (!library_lock_is_whole() && task->may_be_claimed && !task->shared->outstanding &&
           !is_listed(task))
    task->is_private = task->is_claimed = true;
}

/* ---- Requests ---- */

void task_submit(struct task *task, struct request *request, struct list *queue) {
  ASSERT_ARENA_LOCKED(comm_shared_arena(task->shared));
  assert(!task->shared->closed);
  update_privacy(task);
  request->staging = NULL;
  request->waiting = NULL;
  request->stream = NULL;
  request->timeout_ms = ECCL_CONFIG_UNDEF_INT;
  request->task = task;
  request->has_caller = request->started = request->failed = request->has_warned = false;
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
  /* Staging uses the device's queue, which communicators of any arena share. */
  if (request->staging)
    comm_shared_arena(task->shared)->bans++;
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
  list_move(&request->task->finished, &request->link);
}

/* Owners submit and start further requests from `done`, which must not happen inside a turn. */
static bool report_finished(struct task *task) {
  bool any = false;
  for (struct request *request; (request = LIST_POP(&task->finished, struct request, link));) {
    struct comm_shared *shared = request->context->shared;
    if (shared->trace)
      trace_finish(request, request->task->busy_time);
    if (request->context->flushers || shared->parent.flushers)
      library_widen();
    if (request->started && request->staging)
      comm_shared_arena(shared)->bans--;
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
  ASSERT_ARENA_LOCKED(comm_shared_arena(task->shared));
  assert(!task->running);
  task->running = true;
  task->shared->running_tasks++;
}

void task_leave(struct task *task) {
  ASSERT_ARENA_LOCKED(comm_shared_arena(task->shared));
  task->running = false;
  task->shared->running_tasks--;
  if (task->shared->closing) {
    library_widen();
    library_wake_sleepers();
  }
}

/* The coarse clock samples the waits: one that is shorter than its step counts as a whole step or
 * not at all, which is right on average. */
static void count_wait(struct task *task) {
  int64_t now = clock_coarse();
  if (now == task->counted_at)
    return;
  int peer = task->operations->awaited ? task->operations->awaited(task) : -1;
  if (peer >= 0)
    task->shared->waited_for[peer] += now - task->counted_at;
  task->counted_at = now;
}

static bool take_turn(struct task *task) {
  if (task->is_blocked)
    count_wait(task);
  int64_t start = task->shared->trace ? clock_now() : 0;
  task_enter(task);
  bool moved = task->operations->advance(task);
  if (!moved && !task->is_blocked)
    task->counted_at = clock_coarse();
  task->is_blocked = !moved && task->is_scheduled;
  /* The request may be another thread's, or on a stream. */
  if (!task->is_private && !list_empty(&task->finished))
    library_make_whole();
  task_leave(task);
  if (start && moved)
    task->busy_time += clock_now() - start;
  bool wakes = moved && task->has_sleeper && !task->is_claimed;
  task->has_moved |= wakes;
  bool reported = report_finished(task);
  if (reported || wakes)
    library_wake_sleepers();
  return moved || reported;
}

bool task_advance_claimed(struct task *task) {
  return !task->running && take_turn(task);
}

bool tasks_advance(struct task *own) {
  assert(library_lock_is_whole());
  bool moved = false;
  /* Other threads can change the list while a turn has released the lock, so it is rotated instead
   * of walked. */
  for (int turns = listed_count; turns > 0 && listed_count > 0; turns--) {
    struct task *task = CONTAINER_OF(listed.next, struct task, link);
    if (listed_count > 1)
      list_move(&listed, &task->link);
    if (!task->running && !task->is_claimed && (task == own || !task->waiters))
      moved |= take_turn(task);
  }
  return connections_serve() || moved;
}

void tasks_inspect(int64_t now) {
  LIST_FOR_EACH(struct task, task, &listed, link) {
    if (task->shared->trace)
      trace_inspect(task->shared, now);
    if (!task->running)
      task->operations->inspect(task, now);
  }
}
