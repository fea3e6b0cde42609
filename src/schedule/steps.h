/* The interpreter of plans: carries out steps on a context's channels. The executor owns the one
 * stepper of each context, and calls it with the library lock. */
#ifndef ECCL_SCHEDULE_STEPS_H
#define ECCL_SCHEDULE_STEPS_H

#include "core/context.h"
#include "schedule/plan.h"

struct stepper {
  struct comm_context *context;
  const void **operands; /* room for one from each rank */

  /* The executor sets these for each call. */
  const struct call *call;
  struct frame_header header; /* the call's signature */
  char *buffers[PLAN_BUFFERS];
  bool is_nontemporal;

  /* The steps that are left, and the progress within the first of them. */
  const struct step *step, *end;
  int rank_index;
  struct outgoing_frame send;

  int awaited;                        /* the peer that held up the last attempt */
  struct channel *zero_copy_channels; /* those with zero-copy sends that are not known to be done */
};

/* Runs the steps as far as it can without waiting, and returns whether all are done. It releases
 * the lock around long copies and reductions. */
bool steps_run(struct stepper *stepper);

/* Likewise for the steps of a cached plan, which has no request. It never releases the lock, and
 * waits briefly for each frame. It stops at a frame of another call without reporting that. */
bool steps_run_inline(struct stepper *stepper);

/* Whether the peers are done with all the zero-copy sends of the call. */
bool steps_zero_copy_done(struct stepper *stepper);

/* Takes the buffers of a call that has failed back from the transports. */
void steps_reclaim(const struct stepper *stepper);

#endif
