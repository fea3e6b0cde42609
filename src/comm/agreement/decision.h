/* Ends a shrink on this rank, sends the outcome to the survivors that wait for it, and keeps it for
 * survivors that ask after the call has returned. Called by agreement.c with the library lock,
 * which guards the decisions in struct shrink_state. */
#ifndef ECCL_COMM_AGREEMENT_DECISION_H
#define ECCL_COMM_AGREEMENT_DECISION_H

#include "comm/agreement/state.h"

/* Makes room to record a decision; call it before a shrink begins. Returns false if memory ran out.
 */
bool decision_reserve(struct shrink_state *state);
/* `source` is the rank that sent the outcome, or -1 if this rank has decided by itself. */
void decision_make(struct shrink *shrink, enum shrink_message_kind outcome, int source);
/* Replies to a request about a ballot or an attempt that has ended on this rank. Returns false for
 * any other request. */
bool decision_reply(struct comm_shared *shared, int peer, const struct shrink_message *request);

#endif
