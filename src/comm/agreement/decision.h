/* Ends a shrink on this rank, tells the survivors who wait for the outcome, and keeps it for those
 * who ask after the call has returned. Called with the library lock. */
#ifndef ECCL_COMM_AGREEMENT_DECISION_H
#define ECCL_COMM_AGREEMENT_DECISION_H

#include "comm/agreement/state.h"

/* Call it before a shrink begins. False if memory ran out. */
bool decision_reserve(struct shrink_state *state);
/* `informant` is the rank that the outcome came from; or -1. */
void decision_make(struct shrink *shrink, enum shrink_message_kind outcome, int source);
/* Answers a request about a ballot, or a call, that is over on this rank. False if it is not. */
bool decision_reply(struct comm_shared *shared, int peer, const struct shrink_message *request);

#endif
