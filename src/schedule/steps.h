/* Carries out the steps of a plan on a context's channels. Called with the library lock. */
#ifndef ECCL_SCHEDULE_STEPS_H
#define ECCL_SCHEDULE_STEPS_H

#include "schedule/plan.h"

struct context;

/* Where a context stands within a step. Starts as zeros but for the operands. */
struct stepper {
  int rank_index;
  struct parcel parcel;
  const void **operands; /* room for one from each rank */
  struct channel *on_loan;
  bool bypasses_cache;
  int awaited; /* the family rank that held up the last attempt */
};

/* Returns whether the step is done, and otherwise is called again. */
bool steps_run(struct context *context, const struct call *call, const struct step *step);
/* The arithmetic of a STEP_REDUCE. */
struct fold steps_fold_of(const struct call *call, const struct step *step);
/* Whether the peers are done with all that the steps lent them. */
bool steps_settle(struct context *context);
/* Takes the buffers of a call that has failed back from the transports. */
void steps_recall(struct context *context);

#endif
