/* How a context comes to fail, and how the other ranks hear of it.
 *
 * A rank passes its first error to every peer that it has a link to, and so does each of them. Most
 * errors fail the context on all ranks. One that comes of a rank's end does not: the others keep it
 * as their pending error, and fail only in a call that needs the ended rank or a failed one.
 *
 * These functions only take notes and send notices: the requests of a failed context end on their
 * task's next turn. Called with the library lock. */
#ifndef ECCL_FAULT_FAULT_H
#define ECCL_FAULT_FAULT_H

#include "core/context.h"

extern const struct peer_table_events fault_events; /* in failure/notice.c */

/* ---- failure/failure.c: failing, and spreading the news ---- */

/* For an error that is the same to all ranks, so its text must not say "this rank". */
void fault_raise(struct comm_context *context, const struct error *error);
/* For a fault of this rank's own, which is a remote error to the others. */
void fault_raise_own(struct comm_context *context, const struct error *cause);
void fault_no_memory(struct comm_context *context);
/* Fails the context on all ranks. `deed` completes "rank K ...". */
void fault_cancel(struct comm_context *context, const char *deed);
/* Likewise, and a parent's pairs too. */
void fault_revoke(struct comm_context *context, const char *deed);
/* Fails a family on this rank alone. */
void fault_abort(struct comm_shared *shared);
/* Tells `peer` that a message that both know of has failed on this side. */
void fault_withdraw(const struct request *request, int peer);

/* ---- failure/mismatch.c: ranks that disagree ---- */

/* A frame from `peer` has another signature than the running call expects. */
void fault_foreign_frame(struct comm_context *context, const struct signature *expected, int peer,
                         const struct signature *found);
/* Looks for frames of calls that are over, which ranks that only sent would never notice. */
void mismatch_check_unread(struct comm_context *context);

/* ---- failure/departure.c: ranks that are gone ---- */

void detector_init(struct comm_shared *shared);
/* The request needs a peer that is absent, has failed or is finalized. For ECCL_ANY_SOURCE, it
 * fails with the pending error. A send or receive that nobody waits for only becomes stranded, and
 * one that is queried fails alone. */
void fault_peer_absent(struct request *request, int peer);
/* Lists the peer as dead, on all ranks. */
void fault_declare_dead(struct comm_shared *shared, int peer);
/* Fails the parent on all ranks, and the pair with that peer, since data may have been lost. */
void fault_disconnected(struct comm_shared *shared, int peer);

/* ---- failure/stall.c: ranks that are behind ---- */

/* How long a request may stall without a warning. */
extern int64_t failure_warning_time;
/* Keeps the deadline of a request that waits for `peer`, which may be ECCL_ANY_SOURCE. */
void fault_inspect(struct request *request, int peer, int64_t *next_probe, int64_t now);
/* Asks a peer that a stalled request may be waiting for how it is doing, if that is due. */
void fault_probe(const struct request *request, int peer, int64_t *next_probe, int64_t now);

#endif
