/* The failure detector: finds out which ranks have died or are lost, and makes all ranks agree on
 * the list.
 *
 * Each rank stays connected to its two neighbours in the ring of ranks. So some rank sees every
 * death, and a flooded control message reaches all survivors. The peer table reports the deaths
 * that this rank sees itself; silence is never taken for one. The ranks of a host that stays
 * silent are lost: they are listed like the dead, but they may be running.
 *
 * Called by comm/ and fault/ with the library lock. Its state is in struct fault. */
#ifndef ECCL_FAULT_DETECTOR_H
#define ECCL_FAULT_DETECTOR_H

#include "fault/control.h"

/* Connects to the neighbours and waits for that, releasing the lock. Call it once every rank is
 * bound. A neighbour's death is not an error here: it leaves a communicator that can be shrunk. */
ecclResult_t detector_connect(struct comm_shared *shared, struct error *error);
/* Stops its task, once the peer table is closed and can report no more deaths. */
void detector_stop(struct comm_shared *shared);

/* Whether the rank is dead or lost, and whether it is lost. */
bool detector_is_listed(const struct comm_shared *shared, int rank);
bool detector_is_lost(const struct comm_shared *shared, int rank);
/* Lists all ranks on the peer's host as lost, on all ranks that can be reached. */
void detector_declare_lost(struct comm_shared *shared, int peer);
/* Lists the peer as dead, on all ranks. */
void detector_declare_dead(struct comm_shared *shared, int peer);
/* The connection to a peer that may be alive has broken. Data may have been lost, so this fails the
 * parent on all ranks, and the pair with that peer. */
void detector_on_disconnected(struct comm_shared *shared, int peer);

/* Sends a peer the list of the dead, in case the floods did not reach it. */
void detector_tell_deaths(struct comm_shared *shared, int peer);
/* These act on a CONTROL_HOST_LOST, a CONTROL_DIED and a CONTROL_EXITS. */
void detector_on_host_lost(struct comm_shared *shared, int lost, int sender);
void detector_on_died(struct comm_shared *shared, int dead, int reporter);
void detector_note_exits(struct comm_shared *shared);

/* Whether the peer is absent through a fault of the network, and so may still be running. */
bool detector_is_cut_off(const struct comm_shared *shared, int peer);

#endif
