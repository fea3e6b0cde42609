/* Runs one stripe of a collective, round by round. A stripe is the same range of elements in each
 * of the call's blocks (core/call.h), with a plan and channels of its own. Most calls have only
 * one.
 *
 * The executor owns its stripes. Each is advanced under the lock of its arena, or the library's. */
#ifndef ECCL_SCHEDULE_STRIPE_H
#define ECCL_SCHEDULE_STRIPE_H

#include "core/request.h"
#include "schedule/steps.h"

struct stripe {
  struct stepper stepper;
  struct plan plan;
  bool has_more_steps; /* beyond those that the stepper has */
  bool is_done;
  int number;
  struct call call; /* unused if the call has only one stripe */
};

/* The stripe starts as zeros. Returns false if memory ran out. */
bool stripe_init(struct stripe *stripe, struct comm_context *context, int number);
void stripe_free(struct stripe *stripe);

struct arena *stripe_arena(const struct stripe *stripe);

void stripe_begin(struct stripe *stripe, const struct request *request);
/* Gives the stepper the steps of the next round. Returns false if that has failed the context. */
bool stripe_load_round(struct stripe *stripe);
/* Returns false, having failed the context, if the plan or its scratch memory did not fit. */
bool stripe_check_memory(struct stripe *stripe);

static inline bool stripe_needs_steps(const struct stripe *stripe) {
  return stripe->stepper.step == stripe->stepper.end && stripe->has_more_steps;
}

/* Runs the steps that it has as far as it can without waiting. Returns whether it made progress. */
bool stripe_run_steps(struct stripe *stripe);
/* Likewise, after loading the next round if need be. */
bool stripe_advance(struct stripe *stripe);
/* For a call that has failed: takes its buffers back from the transports. */
void stripe_abandon(struct stripe *stripe);

#endif
