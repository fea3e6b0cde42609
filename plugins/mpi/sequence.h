/* Runs the collectives of one communicator so that a failed call fails alone, as it does in MPI.
 *
 * An error ends an ECCL communicator, with all calls that are under way on it. By then some ranks
 * may have completed later calls, such as a root's broadcasts, whose data is lost with it. So the
 * ranks make a new communicator and repeat, one at a time, every call that any of them has not
 * completed. A rank that is ahead takes its inputs from its journal, on a thread of the bridge if
 * the program is busy elsewhere. The call that fails again is skipped, and only it gives an error.
 */
#ifndef ECCL_MPI_SEQUENCE_H
#define ECCL_MPI_SEQUENCE_H

#include "bridge.h"
#include "call.h"

struct sequence;

/* Takes over `comm`, unless it returns NULL for want of memory or of a thread. Long inputs are
 * kept only if a peer's error handler returns, or while that of `mpi` does. */
struct sequence *sequence_create(ecclComm_t comm, MPI_Comm mpi, bool peer_survives_errors);

ecclResult_t sequence_run(struct sequence *sequence, const struct call *call);

/* Follows a change of any communicator's error handler, since asking at each call is slow. */
void sequences_note_errhandler_change(void);

/* Does not wait for peers. The sequence lasts for as long as they may need its journal. */
void sequence_destroy(struct sequence *sequence);

/* Waits until all sequences are gone. */
void sequences_finish(void);

#endif
