/* The wait of the two inline paths, executor_run_cached and p2p_try. They run a short blocking call
 * on the caller's thread without making a request, because two cores exchange a cache line in less
 * time than scheduling a request takes. They keep their lock while they wait. */
#ifndef ECCL_CORE_INLINE_WAIT_H
#define ECCL_CORE_INLINE_WAIT_H

#include "base/lock.h"
#include "base/wait.h"
#include "core/context.h"

#include <sched.h>

/* Whether the context may use an inline path, with peers on whose channels it may spin. */
static inline bool inline_is_allowed(const struct comm_context *context) {
  return !context->shared->trace && !context->error.result;
}

/* Where ranks take turns on a core, the peer needs a turn first. A yield that takes long has let
 * other work run, and another would keep the lock for as long again. */
static inline bool inline_yield_for_frame(struct channel *channel, struct frame *frame) {
  int64_t deadline = clock_now() + 50 * MICROSECOND;
  do {
    sched_yield();
    if (channel_peek(channel, frame))
      return true;
  } while (clock_now() < deadline);
  return false;
}

/* Spins for a few microseconds, or yields as above. A peer that is any later is not worth holding
 * the lock for, and one in this process may need that lock in order to send. */
static inline bool inline_wait_for_frame(struct channel *channel, struct frame *frame) {
  enum { MAX_POLLS = 256 };
  for (int polls = 0; !channel_peek(channel, frame); polls++) {
    if (polls == MAX_POLLS || (channel->leads_to_own_process && library_lock_is_whole()))
      return false;
    if (!backoff_may_spin())
      return inline_yield_for_frame(channel, frame);
    backoff_relax();
  }
  return true;
}

#endif
