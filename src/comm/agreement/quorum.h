/* Prevents a split brain, in which two groups of ranks both continue from one communicator.
 *
 * A shrink may commit in two cases. Either its survivors are a majority: two majorities share a
 * rank, and a rank is in one shrink at a time. Or no excluded rank can continue, because each has
 * ended or has acknowledged its exclusion. The library acknowledges without the program's help.
 *
 * A healthy communicator may be shrunk many times, to different groups. Once it has failed on any
 * rank, a shrink is permanent. No later shrink may then include a rank that it excluded, and its
 * survivors acknowledge no other shrink. A rank that has acknowledged a permanent shrink casts no
 * vote until it hears that this shrink was aborted, or that its coordinator has ended.
 *
 * Called by agreement.c and decision.c with the library lock, which guards the state (state.h). */
#ifndef ECCL_COMM_AGREEMENT_QUORUM_H
#define ECCL_COMM_AGREEMENT_QUORUM_H

#include "comm/agreement/state.h"

/* Checks that this rank may vote for the shrink. Returns ecclInProgress while another shrink that
 * it has acknowledged is undecided. */
ecclResult_t quorum_check_voter(struct shrink *shrink, bool is_resend_due, struct error *error);
/* For the coordinator, once all survivors have voted. Returns ecclInProgress while the missing
 * acknowledgements may still come. */
ecclResult_t quorum_check(struct shrink *shrink, bool is_resend_due, struct error *error);
/* Records which ranks the outcome excludes, and tells them. */
void quorum_on_outcome(const struct shrink *shrink);

/* Sees every message first, and returns whether it has consumed the message. */
bool quorum_receive(struct comm_shared *shared, int peer, const struct shrink_message *message);

#endif
