#include "schedule/parallel.h"

#include "base/lock.h"
#include "core/drivers.h"
#include "core/team.h"

/* Between slices, the caller runs its idle function and looks at its deadline. */
#define SLICE MILLISECOND

struct slice {
  struct stripe *const *stripes;
  int count;
  int64_t end;
  /* If other tasks need this turn to end, a blocked stripe gives up soon. A peer may be waiting for
   * one of them, or even be one of them. */
  bool is_patient;
  atomic_bool has_moved;
};

/* Returns whether the stripe is done. */
static bool run_stripe(struct slice *slice, struct stripe *stripe) {
  const struct error *error = &stripe->stepper.context->error;
  bool has_moved = false;
  struct backoff backoff = {0};
  arena_lock(stripe_arena(stripe));
  while (!stripe->is_done && !error->result) {
    if (stripe_advance(stripe)) {
      has_moved = true;
      backoff = (struct backoff){0};
    } else if (!drivers_pause(&backoff, slice->is_patient)) {
      break;
    }
    if (clock_now() >= slice->end)
      break;
    library_narrow(stripe_arena(stripe));
  }
  library_unlock();
  if (has_moved)
    atomic_store_explicit(&slice->has_moved, true, memory_order_relaxed);
  return stripe->is_done;
}

/* All ranks take their stripes in ascending order. So the lowest unfinished stripe is always being
 * run on every rank, however many threads each has. */
static void run_share(void *job, int thread, int threads) {
  struct slice *slice = job;
  for (int number = thread; number < slice->count && run_stripe(slice, slice->stripes[number]);)
    number += threads;
}

/* The program's threads are free only while it waits in that very call. */
bool parallel_has_threads(const struct request *request) {
  const struct call_threads *threads = &request->context->shared->threads;
  return threads->count > 1 && !request->staging &&
         (!threads->run || (request->has_caller && pthread_equal(request->caller, pthread_self())));
}

bool parallel_run(const struct request *request, struct stripe *const *stripes) {
  const struct comm_shared *shared = request->context->shared;
  struct call_threads threads = shared->threads;
  struct slice slice = {stripes, request->call.stripes, clock_now() + SLICE,
                        .is_patient = tasks_unclaimed() <= !request->task->is_claimed};
  int most = threads.count < slice.count ? threads.count : slice.count;
  if (threads.run) {
    struct arena *suspended = library_suspend();
    threads.run(run_share, &slice, most, threads.argument);
    library_resume(suspended);
  } else {
    team_run(comm_shared_arena(shared), run_share, &slice, most);
  }
  return atomic_load_explicit(&slice.has_moved, memory_order_relaxed);
}
