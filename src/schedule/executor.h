/* The executor is the task that runs a context's collectives: one at a time, in the order of issue,
 * and each a round at a time. comm/ calls it with the lock that guards the context. */
#ifndef ECCL_SCHEDULE_EXECUTOR_H
#define ECCL_SCHEDULE_EXECUTOR_H

#include "core/task.h"
#include "schedule/plan_cache.h"
#include "schedule/stripe.h"

struct executor {
  struct task task;
  struct plan_cache cache;
  struct comm_context *context;
  struct stripe first_stripe;
  struct stripe **stripes; /* all of them; NULL until a call has had several */
  /* Of the collective that is running. */
  struct stripe *current;            /* the lowest stripe that is not done */
  bool are_peers_late;               /* threads would only wait, until `current` moves */
  struct staging_pipeline *pipeline; /* NULL until the first staged call */
};

/* The context must have its rank and size. Returns false if memory ran out. */
bool executor_create(struct comm_context *context);
/* Takes NULL too. */
void executor_free(struct executor *executor);

/* The request's call must have its algorithm. */
void executor_submit(struct request *request);

/* Runs a blocking call inline from its cached plan, if it has one and the communicator has no
 * requests. At anything unusual, such as a late peer or another call's frame, the call becomes a
 * request and goes on from where it stopped.
 *
 * The context must be usable, but the key and the buffers need not have been checked. Returns
 * false, having done nothing, if the call cannot be run in this way. Otherwise the call has ended,
 * and `error->result` says how. */
bool executor_run_cached(struct comm_context *context, const struct plan_key *key,
                         const void *input, void *output, const struct given_blocks *given,
                         struct error *error);

#endif
