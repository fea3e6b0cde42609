/* Carries out the steps of a plan on a context's channels. Called with the library lock. */
#ifndef ECCL_SCHEDULE_STEPS_H
#define ECCL_SCHEDULE_STEPS_H

#include "schedule/plan.h"

struct comm_context;

/* Where a context stands within a step. Starts as zeros but for the operands. */
struct stepper {
  int rank_index;
  struct send_request send;
  const void **operands; /* room for one from each rank */
  struct channel *on_loan;
  bool is_nontemporal;
  int awaited; /* the family rank that held up the last attempt */
};

/* Returns whether the step is done, and otherwise is called again. */
bool steps_run(struct comm_context *context, const struct call *call, const struct step *step);
/* The arithmetic of a STEP_REDUCE. */
struct reduction steps_reduction_of(const struct call *call, const struct step *step);
/* Whether the peers are done with all that the steps lent them. */
bool steps_settle(struct comm_context *context);
/* Takes the buffers of a call that has failed back from the transports. */
void steps_recall(struct comm_context *context);

#endif
