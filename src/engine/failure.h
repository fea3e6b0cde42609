/* How a context comes to fail, and how the other ranks hear of it.
 *
 * A rank passes its first error to every peer that it has a link to, and so does each of them. A
 * request that stalls probes the peer that it waits for, which finds out whether the two disagree
 * on the call or whether it has left. These functions only take notes and send notices: the
 * requests of a failed context end on their task's next turn. Called with the library lock. */
#ifndef ECCL_ENGINE_FAILURE_H
#define ECCL_ENGINE_FAILURE_H

#include "engine/context.h"

extern const struct mailbox_events failure_events;

void failure_init(struct family *family);

/* For an error that is the same to all ranks, so its text must not say "this rank". */
void failure_raise(struct context *context, const struct error *error);
void failure_no_memory(struct context *context);
/* Fails the context on all ranks, and a parent's pairs too. `deed` completes "rank K ...". */
void failure_revoke(struct context *context, const char *deed);
/* Fails a family on this rank alone. */
void failure_abort(struct family *family);

/* A frame from `peer` has another signature than expected. */
void failure_foreign_frame(struct context *context, const struct signature *expected, int peer,
                           const struct signature *found);
/* The request needs a peer that is gone. */
void failure_peer_absent(const struct request *request, int peer);
/* Keeps the deadline of a request that waits for `peer`, which may be ECCL_ANY_SOURCE. */
void failure_inspect(struct request *request, int peer, int64_t *next_probe, int64_t now);

/* Tells `peer` that a message that both know of has failed on this side. */
void failure_withdraw(const struct request *request, int peer);

#endif
