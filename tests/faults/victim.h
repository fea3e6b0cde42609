/* Helpers for the fault tests: they kill and stop ranks, and check what the other ranks are
 * told. */
#ifndef ECCL_TESTS_VICTIM_H
#define ECCL_TESTS_VICTIM_H

#include "support/call.h"
#include "support/harness.h"

/* A set of ranks has a bit for each. */
#define RANK(rank) (1U << (rank))

/* All ranks call these together. The victims never return from kill_ranks, and return from
 * stop_rank once they are resumed. The other ranks return when the victims are dead or stopped. */
void kill_ranks(unsigned victims);
void stop_rank(int victim);
/* Waits until the victim is stopped. share_pids must have been called. */
void await_stop(int victim);
/* Kills the victims so that none of them can report another's death. share_pids must have been
 * called. Some victims may be dead already. */
void kill_ranks_at_once(unsigned victims, int milestone);
/* An idle function that counts down the int at `calls_left`, and kills this rank when that reaches
 * 0. It does nothing while the count is 0. */
int die_after_idle_calls(void *calls_left);
/* All ranks but the victim call this. It resumes the victim once they all have. */
void resume_when_done(int victim, int milestone);

/* As job_barrier, for the ranks that are not in `absent`. A milestone can be used only once. */
void job_barrier_without(unsigned absent, int milestone);

/* Tells every rank the pids of all ranks. kill_ranks and stop_rank do this too. */
void share_pids(void);
/* The text must give the victim's rank, pid and host, and name no other process. share_pids must
 * have been called. */
void check_names_rank(const char *text, int victim);
unsigned failed_ranks(ecclComm_t comm);

/* Calls ecclCommShrink, and checks that it gives a communicator exactly if it succeeds. */
ecclResult_t shrink_without(unsigned excluded, ecclComm_t comm, ecclComm_t *smaller,
                            const ecclConfig_t *config, int flags);
/* Follows the manual's recipe: returns a communicator without the dead ranks, and destroys
 * `comm`. */
ecclComm_t recover(ecclComm_t comm);
/* A collective. Returns the set of the job's ranks that are in `comm`, or 0 if the call fails. */
unsigned members_of(ecclComm_t comm);

/* check_within fails if more than `seconds` have passed since start_clock or kill_ranks. */
void start_clock(void);
void check_within(double seconds);

/* Makes the communicators that are created from now on write their log to memory. */
void capture_log(void);
const char *captured_log(void);

#endif
