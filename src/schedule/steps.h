/* The interpreter of plans: carries out steps on a context's channels. Each stripe has one
 * (schedule/stripe.h), and calls it with the lock of its arena or the library's. */
#ifndef ECCL_SCHEDULE_STEPS_H
#define ECCL_SCHEDULE_STEPS_H

#include "core/context.h"
#include "schedule/plan.h"

struct stepper {
  struct comm_context *context;
  enum channel_kind channel_kind;
  const void **operands; /* room for one from each rank */

  /* These are set for each call. */
  const struct call *call;
  struct frame_header header; /* the call's signature */
  char *buffers[PLAN_BUFFERS];
  bool is_nontemporal;

  /* The steps that are left, and the progress within the first of them. */
  const struct step *step, *end;
  int rank_index;
  bool has_prefetched;
  struct outgoing_frame send;

  int awaited;                        /* the peer that held up the last attempt */
  struct channel *zero_copy_channels; /* those with zero-copy sends that are not known to be done */
};

static inline void stepper_set_steps(struct stepper *stepper, const struct step *steps,
                                     size_t count) {
  stepper->step = steps;
  stepper->has_prefetched = false;
  stepper->end = count ? steps + count : steps;
}

/* NULL if none has been opened. `peer` is a rank of the parent. */
static inline struct channel *stepper_channel_if_open(const struct stepper *stepper, int peer) {
  return *peer_table_channel_at(&stepper->context->shared->table, peer, stepper->channel_kind);
}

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
