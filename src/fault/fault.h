/* Fails a context, and tells the other ranks. All layers above fault/ report their errors here.
 *
 * A rank floods its first error to its peers. Most errors fail the context on every rank. An error
 * that comes from a rank's death or exit does not: it "spares the peers". They keep it as their
 * pending error, and fail only in a call that needs a rank which has ended or failed.
 *
 * These functions only record the error and send control messages, so they are safe to call in the
 * middle of a task's turn. The requests of a failed context end on their task's next turn, through
 * the hook `end_failed_requests`. Called with the communicator's lock. */
#ifndef ECCL_FAULT_FAULT_H
#define ECCL_FAULT_FAULT_H

#include "fault/control.h"

/* ---- Failing a context on all ranks ---- */

/* All ranks report this very error, so its text must not say "this rank". */
void fault_raise(struct comm_context *context, const struct error *error);
/* For a fault of this rank, which is an ecclRemoteError to the others. */
void fault_raise_own(struct comm_context *context, const struct error *cause);
/* For something that the program did. `action` completes the sentence "rank K ...". */
void fault_cancel(struct comm_context *context, const char *action);

/* ---- Failing a communicator with all its pairs ---- */

/* As fault_cancel. Given a pair, it fails only that pair. */
void fault_revoke(struct comm_context *context, const char *action);
/* As fault_raise_own. */
void fault_break(struct comm_shared *shared, const struct error *cause);
void fault_no_memory(struct comm_context *context);
/* On this rank alone. The peers find out when they need this rank. */
void fault_abort(struct comm_shared *shared);

/* ---- Errors that spare the peers ---- */

/* Fails the context on this rank, and makes the error the peers' pending one. */
void fault_raise_sparing_peers(struct comm_context *context, const struct error *error);
/* Fails one send or receive, and not its context. */
void fault_raise_on_request(struct request *request, const struct error *error);
/* Sets the pending error, unless the context already has an error of either kind. */
void fault_note_pending(struct comm_context *context, const struct error *error,
                        enum log_level level);
/* Likewise for a rank that has died or failed. This also ends receives from any source. */
void fault_note_failed_peer(struct comm_context *context, const struct error *error);

/* ---- Queries ---- */

/* The context's error, or else its pending error, whose result may be ecclSuccess. */
const struct error *fault_known_error(const struct comm_context *context);
/* The pending error without the communicator's name, so that it can be raised. */
struct error fault_pending_error(const struct comm_context *context);
/* Whether another rank is known to have failed, or to have died some time ago. */
bool fault_has_failed_peer(const struct comm_context *context);
/* Whether the context has failed here, or any rank is known to have failed or died. */
bool fault_has_failed_rank(const struct comm_context *context);
/* Why the communicator has failed with all its pairs; the result is ecclSuccess if it has not. */
const struct error *fault_revocation(const struct comm_shared *shared);

/* ---- Control messages ---- */

/* A message of one of the kinds that carry an error. */
struct control_message fault_message(const struct comm_context *context, enum control_kind kind,
                                     const struct error *error, uint32_t sequence);
/* The same with the error that the context has failed with. */
struct control_message fault_message_of_failed(const struct comm_context *context,
                                               enum control_kind kind);
/* Tells the peer of a failed rendezvous message to give up its side of that message too. */
void fault_withdraw(const struct request *request, uint32_t message_id);
/* Acts on a CONTROL_FAILED, CONTROL_REVOKED or CONTROL_PENDING from a peer. */
void fault_on_peer_error(struct comm_context *context, const struct control_message *message);
/* Whether this rank's own program has failed the context, as its idle function may. */
bool fault_was_cancelled_here(const struct comm_context *context);

#endif
