/* Makes the survivors of a shrink agree on its outcome, by a two-phase commit over a binomial tree.
 * Survivors are numbered by their index in the list of survivors. Index 0 is the coordinator.
 *
 * 1. Prepare. The coordinator draws a random ballot, which identifies this run of the protocol, and
 *    sends it down the tree. Each rank builds the new communicator of that ballot.
 * 2. Vote. A rank that is prepared and has the votes of its children votes to its parent. Until
 *    then it may abort by itself. After its vote it can only ask for an abort, and must wait.
 * 3. Commit. With all votes and a quorum (quorum.h), the coordinator commits. The decision travels
 *    down the tree, and each rank keeps it for ranks that ask later (decision.h).
 *
 * Plain two-phase commit blocks if the coordinator fails. Here a vote goes to the nearest live
 * ancestor, and the first live survivor becomes the backup coordinator (tree.h). Since a commit
 * reaches a rank's live ancestors before that rank, the backup asks only the ranks that have no
 * live ancestor. It commits if any of them has committed, and aborts if all are undecided.
 *
 * A rank that has voted and then times out or is cancelled waits a little longer, and then abandons
 * the ballot. Its own call fails although other ranks may have committed.
 *
 * Called by comm/shrink.c and comm/events.c with the library lock, which guards its state. */
#ifndef ECCL_COMM_AGREEMENT_AGREEMENT_H
#define ECCL_COMM_AGREEMENT_AGREEMENT_H

#include "comm/agreement/state.h"

/* The caller fills in the first part of `shrink`. After agreement_begin, it calls agreement_advance
 * many times a second until the phase is SHRINK_ENDED. Once `ballot` is set, it builds the new
 * communicator and sets `is_prepared`. */
ecclResult_t agreement_begin(struct shrink *shrink, struct error *error);
void agreement_advance(struct shrink *shrink);
/* Asks for an abort. After this rank's vote, the shrink may still commit. */
void agreement_give_up(struct shrink *shrink, const struct error *reason);

/* Handles a message, whether or not this rank is in a shrink. */
void agreement_receive(struct comm_shared *shared, int peer, struct shrink_message *message);

#endif
