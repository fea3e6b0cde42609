#include "core/drivers.h"

#include "base/fork.h"
#include "base/lock.h"
#include "device/worker_pool.h"
#include "net/process.h"

#define YIELDS_PER_POLL 16

struct drivers drivers;

static _Thread_local const struct task *last_parked; /* only compared; it may have been freed */
static _Thread_local int parked_count;

AFTER_FORK_IN_CHILD() {
  drivers = (struct drivers){0};
  transport_wants_wake = 0;
}

bool drivers_pause(struct backoff *backoff, bool may_yield) {
  /* A device's worker, and the runtime's threads that it waits for, may need this core. */
  bool may_spin = !may_yield || !worker_pool_is_busy();
  struct arena *suspended = library_suspend();
  bool spun = may_spin && backoff_spin(backoff);
  bool yielded = !spun && may_yield && backoff_yield(backoff);
  library_resume(suspended);
  if (yielded && !suspended && backoff->yields % YIELDS_PER_POLL == 0)
    process_poll();
  return spun || yielded;
}

bool drivers_request_wake_ups(void) {
  transport_wants_wake++;
  bool moved = tasks_advance(NULL);
  transport_wants_wake--;
  return moved;
}

void drivers_park(struct task *task, int64_t now) {
  task_park(task, now);
  last_parked = task;
  parked_count = (parked_count > 0) + 1;
}

bool drivers_forget_parked(const struct task *own) {
  bool has_others = parked_count > (last_parked == own);
  parked_count = 0;
  return has_others;
}

void drivers_take_parked(void) {
  int64_t parked_at = tasks_make_parked_public();
  if (parked_at)
    drivers.issued_at = parked_at;
}
