/* Ranks that are killed or stopped, and what the others must be told of them. */
#ifndef ECCL_TESTS_VICTIM_H
#define ECCL_TESTS_VICTIM_H

#include "support/call.h"
#include "support/harness.h"

/* A set of ranks has a bit for each. */
#define RANK(rank) (1U << (rank))

/* All ranks call one of these together. The victims do not return from the first, and return from
 * the second once they are resumed. The others return when it has happened. */
void kill_ranks(unsigned victims);
void stop_rank(int victim);
/* The pids must have been shared. */
void await_stop(int victim);
/* None lives to hear of another's death. The pids must have been shared; some may be dead already.
 */
void kill_ranks_at_once(unsigned victims, int milestone);
/* All ranks but the victim call this. */
void resume_when_done(int victim, int milestone);

/* As meet, for the ranks that `absent` leaves. Each milestone serves once. */
void job_barrier_without(unsigned absent, int milestone);

/* All ranks call this together, unless they kill or stop one, before any is blamed. */
void share_pids(void);
/* The text must give the victim's rank, pid and host, and those of no other. */
void check_names_rank(const char *text, int victim);
unsigned failed_ranks(ecclComm_t comm);

/* Checks that there is a new communicator only after a success. */
ecclResult_t shrink_without(unsigned excluded, ecclComm_t comm, ecclComm_t *smaller,
                            const ecclConfig_t *config, int flags);
/* The manual's recipe: returns a communicator without the dead, and destroys `comm`. */
ecclComm_t recover(ecclComm_t comm);
/* A collective. The ranks of the job that are in the communicator; 0 if the call fails. */
unsigned members_of(ecclComm_t comm);

/* Fails if more than that has passed since start_clock, or since ranks were killed. */
void start_clock(void);
void check_within(double seconds);

/* Has the communicators that are made from now on write their log to memory. */
void capture_log(void);
const char *captured_log(void);

#endif
