/* Runs a context's collectives, in the order of issue, step by step. Called with the library lock.
 */
#ifndef ECCL_SCHEDULE_EXECUTOR_H
#define ECCL_SCHEDULE_EXECUTOR_H

#include "core/task.h"
#include "schedule/steps.h"

#define HISTORY_LENGTH 64

/* A place in a round. */
struct position {
  int step, rank_index;
};

struct executor {
  struct task task;
  struct list queue;
  uint32_t sequence; /* of the last call issued */

  /* Where the first request stands. */
  struct plan plan;
  size_t round; /* the next to plan */
  bool more_rounds;
  int step;
  struct stepper stepper;
  struct pipeline *pipeline; /* see core/staging.h */
  int64_t next_probe;
  bool is_audit_due;

  struct signature history[HISTORY_LENGTH];
};

void executor_init(struct comm_context *context);
bool executor_reserve(struct executor *executor, int size);
void executor_free(struct executor *executor);

void executor_submit(struct request *request);
/* For a request just submitted to an empty queue, whose first steps have been done elsewhere. */
void executor_resume(struct request *request, struct position position);
/* Gives a rejected call its place in the order, so that the next is not mistaken for it. */
void executor_skip(struct comm_context *context);

/* The place in the order of the first call that has not completed, which may be yet to come. */
uint32_t executor_first_incomplete(const struct executor *executor);
/* This rank's call at that place in the order; NULL if it is yet to come or long past. */
const struct signature *executor_call_at(const struct executor *executor, uint32_t sequence);

#endif
