/* A collective is planned ahead and cut into windows. While the executor runs one window, the next
 * ones are being fetched and the last is being stored. */
#include "core/staging.h"
#include "fault/fault.h"
#include "schedule/staging_batch.h"

#include <stdlib.h>
#include <string.h>

#define WINDOWS 4
/* Long enough to hide the cost of starting a copy, short enough to stay in the cache. */
#define WINDOW_MAX_BYTES (2 * MIB)

struct pipeline {
  /* Where the planning stands. */
  struct call call;
  struct plan plan;
  size_t round;
  bool more_rounds;
  int step;

  size_t window_count, window_bytes;
  /* How many windows have come so far. Each count is at most the one before. */
  size_t sealed, fetching, begun, storing, stored;
  struct window windows[WINDOWS];
};

static struct window *window_at(struct pipeline *pipeline, size_t number) {
  return &pipeline->windows[number % pipeline->window_count];
}

static bool begin_call(const struct request *request) {
  struct executor *executor = &request->context->executor;
  if (!executor->pipeline && !(executor->pipeline = calloc(1, sizeof *executor->pipeline)))
    return false;
  struct pipeline *pipeline = executor->pipeline;
  pipeline->call = request->call;
  pipeline->call.input = disguise(request->call.input);
  pipeline->call.output = disguise(request->call.output);
  pipeline->plan.call = &pipeline->call;
  pipeline->plan.count = pipeline->step = 0;
  pipeline->round = 0;
  pipeline->more_rounds = true;

  size_t bytes = request->staging->bytes;
  pipeline->window_count = size_min(WINDOWS, bytes / CALL_MIN_BYTES);
  size_t share = bytes / pipeline->window_count;
  pipeline->window_bytes = size_min(WINDOW_MAX_BYTES, share - share % CACHE_LINE);
  pipeline->sealed = pipeline->fetching = pipeline->begun = 0;
  pipeline->storing = pipeline->stored = 0;

  executor->plan.call = &request->call;
  executor->plan.count = executor->step = 0;
  executor->round = 1;
  executor->more_rounds = true;
  return true;
}

/* ---- Planning ahead ---- */

static bool has_steps_left(const struct pipeline *pipeline) {
  return (pipeline->more_rounds || pipeline->step < pipeline->plan.count) &&
         !pipeline->plan.out_of_memory;
}

/* A step often reads what an earlier one of its round wrote, so rounds stay whole where they can.
 */
static void fill(struct pipeline *pipeline, struct window *window) {
  struct plan *plan = &pipeline->plan;
  while (has_steps_left(pipeline)) {
    if (pipeline->step == plan->count) {
      plan->count = pipeline->step = 0;
      pipeline->more_rounds = pipeline->call.planner(plan, &pipeline->call, pipeline->round++);
      if (window->step_count && !window_has_room(window, plan))
        return;
    } else if (window_add(window, plan, &plan->steps[pipeline->step])) {
      pipeline->step++;
    } else {
      return;
    }
  }
}

static void seal_windows(struct pipeline *pipeline, char *memory) {
  while (has_steps_left(pipeline) && pipeline->sealed - pipeline->stored < pipeline->window_count) {
    size_t number = pipeline->sealed++;
    struct window *window = window_at(pipeline, number);
    /* Nothing overlaps the first fetch, so the first windows are short. */
    size_t room = 2 * CALL_MIN_BYTES << size_min(number, WINDOWS);
    window_open(window, size_min(room, pipeline->window_bytes));
    fill(pipeline, window);
    window_seal(window, &pipeline->plan,
                memory + number % pipeline->window_count * pipeline->window_bytes);
  }
}

/* ---- Copies ---- */

static bool awaits_stores(struct pipeline *pipeline, size_t number) {
  for (size_t earlier = pipeline->stored; earlier < number; earlier++)
    if (window_depends_on(window_at(pipeline, number), window_at(pipeline, earlier)))
      return true;
  return false;
}

static void start_fetches(struct pipeline *pipeline, struct device_queue *queue) {
  while (pipeline->fetching < pipeline->sealed && !awaits_stores(pipeline, pipeline->fetching)) {
    struct window *window = window_at(pipeline, pipeline->fetching++);
    window->ticket = queue_copy(queue, TO_HOST, window->fetches.list, window->fetches.count);
  }
}

static void advance_stores(struct pipeline *pipeline, struct device_queue *queue) {
  if (pipeline->storing < pipeline->begun) {
    struct window *window = window_at(pipeline, pipeline->storing++);
    window->ticket = queue_copy(queue, TO_DEVICE, window->stores.list, window->stores.count);
  }
  while (pipeline->stored < pipeline->storing &&
         queue_has_copied(queue, TO_DEVICE, window_at(pipeline, pipeline->stored)->ticket))
    pipeline->stored++;
}

/* ---- The executor's rounds ---- */

static bool hand_over(struct executor *executor, const struct window *window) {
  while (executor->plan.capacity <= window->step_count)
    if (!plan_grow(&executor->plan))
      return false;
  memcpy(executor->plan.steps, window->steps, (size_t)window->step_count * sizeof *window->steps);
  executor->plan.count = window->step_count;
  executor->step = 0;
  return true;
}

static bool run_out_of_memory(struct comm_context *context) {
  fault_no_memory(context);
  return false;
}

bool staging_next_round(const struct request *request) {
  struct executor *executor = &request->context->executor;
  if (!executor->round && !begin_call(request))
    return run_out_of_memory(request->context);
  struct pipeline *pipeline = executor->pipeline;
  struct device_queue *queue = request->staging->pool->queue;
  advance_stores(pipeline, queue);
  seal_windows(pipeline, request->staging->memory);
  if (pipeline->plan.out_of_memory)
    return run_out_of_memory(request->context);
  start_fetches(pipeline, queue);
  if (staging_has_failed(request))
    return false;

  if (pipeline->stored == pipeline->sealed) {
    executor->more_rounds = false;
    return true;
  }
  const struct window *next = window_at(pipeline, pipeline->begun);
  if (pipeline->begun == pipeline->fetching || !queue_has_copied(queue, TO_HOST, next->ticket))
    return false;
  pipeline->begun++;
  return hand_over(executor, next) || run_out_of_memory(request->context);
}

void staging_free(struct pipeline *pipeline) {
  if (pipeline)
    plan_free(&pipeline->plan);
  free(pipeline);
}
