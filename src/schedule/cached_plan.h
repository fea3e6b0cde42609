/* The direct path for short blocking calls among the processes of one host.
 *
 * Checking, planning and scheduling such a call takes longer than moving its data. So the plan of a
 * call that has run once is compiled into a route, with its channels looked up, and later calls of
 * the same shape follow that without ever releasing the lock. At anything out of the ordinary, such
 * as a late peer or a foreign frame, the route stops and the executor takes over from there. Called
 * with the library lock. */
#ifndef ECCL_SCHEDULE_CACHED_PLAN_H
#define ECCL_SCHEDULE_CACHED_PLAN_H

#include "core/context.h"

struct route;

/* NULL if the call is not fit for a route. Free it with free(). */
struct route *express_compile(struct comm_context *context, const struct call *call);

/* Whether a route may be followed now. */
static inline bool express_is_open(const struct comm_context *context) {
  return !context->shared->pending && !context->error.result;
}

/* Peeks for a few microseconds: a peer that is any later is not worth holding the lock for. */
static inline bool express_await(struct channel *channel, struct frame *frame) {
  enum { MAX_POLLS = 256 };
  for (int polls = 0; !channel_peek(channel, frame); polls++) {
    if (polls == MAX_POLLS || !backoff_may_spin())
      return false;
    backoff_relax();
  }
  return true;
}

/* Runs the context's next call. If that returns false, the call has not yet taken its place in the
 * order: submit it, and resume it at `stop`. */
bool express_follow(struct comm_context *context, const struct route *route, const void *input,
                    void *output, struct position *stop);

#endif
