/* Keeps two groups from both going on from one communicator.
 *
 * A shrink may commit if its survivors are a majority, or if no excluded rank can go on: each has
 * ended, or its library has acknowledged the exclusion. Two majorities share a rank, and a rank is
 * in one shrink at a time. Once the communicator has failed, a shrink is binding: no later one may
 * include a rank that it excluded or that has acknowledged it, and its survivors acknowledge no
 * other. Called with the library lock. */
#ifndef ECCL_COMM_AGREEMENT_QUORUM_H
#define ECCL_COMM_AGREEMENT_QUORUM_H

#include "comm/agreement/state.h"

/* Whether this rank may vote for the shrink. ecclInProgress while it has acknowledged another that
 * is still undecided. `repeats` says that it is time to send requests again. */
ecclResult_t quorum_check_voter(struct shrink *shrink, bool is_resend_due, struct error *error);
/* For the first survivor, once all have voted. ecclInProgress while acknowledgements may come. */
ecclResult_t quorum_check(struct shrink *shrink, bool is_resend_due, struct error *error);
/* Tells the excluded ranks how the shrink has ended. */
void quorum_on_outcome(const struct shrink *shrink);

/* Takes every message first. True if it has dealt with it. */
bool quorum_receive(struct comm_shared *shared, int peer, const struct shrink_message *message);

#endif
