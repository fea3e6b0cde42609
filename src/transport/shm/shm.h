/* The shared-memory transport, for ranks on one host. transport/registry.c lists it. Its private
 * state is in its channels and belongs to their arena's lock; shm/ring.h orders the accesses to the
 * memory that processes share.
 *
 * A sender publishes its frames in a segment (shm/segment.h) that the receiver maps. The Unix
 * socket between the two processes carries only file descriptors and wake-ups. A communicator's
 * collectives have one segment and one window for all peers, so that a frame for several peers is
 * written once. Every other channel has its own, so that a slow peer holds up nobody else.
 *
 * Each frame has a cell in a ring. Its payload goes to the first of these places that suits it:
 *
 *   the cell   if it fits there
 *   nowhere    a buffer from ecclMemAlloc, which the peer reads directly (shm/zero_copy.h)
 *   a slot     a payload for one peer on the same NUMA node (shm/slots.h)
 *   the pool   any other payload (shm/pool.h)
 *
 * Only the rings belong to a communicator. The rest serves all communicators of the process. All of
 * it has ordinary pages, because huge pages gave no steady gain.
 *
 * Cross-memory attach is not used. process_vm_readv saves a copy, but in a bare loop of two
 * processes it was slower than two copies through slots at every size from 16 KiB to 48 MiB, and
 * containers often forbid it. */
#ifndef ECCL_TRANSPORT_SHM_SHM_H
#define ECCL_TRANSPORT_SHM_SHM_H

#include "transport/transport.h"

extern const struct transport shm_transport;

#endif
