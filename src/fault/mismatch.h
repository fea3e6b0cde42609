/* Detects ranks that made different calls at the same place in the order, and fails the context
 * with an error that shows both calls. A mismatch shows in one of three ways:
 *   - a rank reads a frame whose signature is not that of its own call;
 *   - a rank stalls and probes its peer, which compares the two calls;
 *   - a rank finds an unread frame of a call that it has already completed.
 *
 * schedule/, comm/ and fault/ call it with the communicator's lock. */
#ifndef ECCL_FAULT_MISMATCH_H
#define ECCL_FAULT_MISMATCH_H

#include "core/context.h"

/* The next frame from `peer` is not the one that the running collective expects. */
void mismatch_on_frame(struct comm_context *context, const struct signature *expected, int peer,
                       const struct signature *found);

/* `peer` is waiting in `call`, whose place in the order this rank has reached. */
void mismatch_on_probe(struct comm_context *context, int peer, const struct signature *call);

/* Looks for unread frames. Nothing else reveals a mismatch in which both ranks only send. While a
 * collective is using the channels, the check is put off until mismatch_after_collective. */
void mismatch_check_unread(struct comm_context *context);
void mismatch_after_collective(struct comm_context *context);

#endif
