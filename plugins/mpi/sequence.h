/* Runs the collectives of one communicator so that a failed call does not fail later calls, as is
 * the case in MPI. data_movement.c and reductions.c run every served call through it.
 *
 * An error ends an ECCL communicator and all calls that are under way on it. By then some ranks may
 * have completed later calls, such as a root's broadcasts, whose data is lost with the
 * communicator. So the ranks create a new communicator and repeat every call that any rank has not
 * completed. They repeat the calls in lockstep, with a barrier after each. A rank that is ahead
 * takes the inputs from its replay log. The call that fails again is skipped, and only that call
 * returns an error.
 *
 * A sequence belongs to the thread that has acquired its busy flag: the program's thread during a
 * call, or a background thread that recovers while the program is busy elsewhere. A mutex in
 * sequence.c guards the list of sequences. */
#ifndef ECCL_MPI_SEQUENCE_H
#define ECCL_MPI_SEQUENCE_H

#include "bridge.h"
#include "call.h"

struct sequence;

/* Takes ownership of `comm`. Returns NULL, and leaves `comm` to the caller, if there is no memory
 * or no thread. Long inputs are logged only if an error handler returns: a peer's handler, as
 * `peer_survives_errors` says, or the current handler of `mpi`. */
struct sequence *sequence_create(ecclComm_t comm, MPI_Comm mpi, bool peer_survives_errors);

ecclResult_t sequence_run(struct sequence *sequence, const struct call *call);

/* Call this after any communicator's error handler has changed. Asking MPI for the handler in every
 * call would be slow. */
void sequences_note_errhandler_change(void);

/* Does not wait for peers. A background thread keeps the sequence alive for as long as a peer may
 * need calls from its replay log. */
void sequence_destroy(struct sequence *sequence);

/* Waits until all destroyed sequences have been freed. */
void sequences_finish(void);

#endif
