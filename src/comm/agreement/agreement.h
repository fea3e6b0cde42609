/* The survivors of a shrink agree on its outcome, by a two-phase commit over a tree.
 *
 * The first survivor draws a ballot, which travels down. Each rank makes the new communicator, and
 * votes once its children have. With all votes and a quorum, the first survivor commits. A rank
 * that has not voted may abort at any time; one that has must wait for the decision.
 *
 * The commit travels down too, so a rank's living ancestors have it before the rank does. If the
 * first survivor is gone, the next one therefore asks only the ranks without a living ancestor: it
 * commits if one of them has, and aborts if all are undecided.
 * Called with the library lock. */
#ifndef ECCL_COMM_AGREEMENT_AGREEMENT_H
#define ECCL_COMM_AGREEMENT_AGREEMENT_H

#include "comm/agreement/state.h"

/* The caller fills in the first part of `shrink`. It then calls agreement_advance many times a
 * second until the phase is SHRINK_ENDED, and sets `is_prepared` once it has the ballot's
 * communicator. */
ecclResult_t agreement_begin(struct shrink *shrink, struct error *error);
void agreement_advance(struct shrink *shrink);
/* Asks for an abort. After this rank's vote, the shrink may still commit. */
void agreement_give_up(struct shrink *shrink, const struct error *reason);

void agreement_receive(struct comm_shared *shared, int peer, struct shrink_message *message);

#endif
