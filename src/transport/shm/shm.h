/* The shared-memory transport, for ranks on one host. transport/registry.c lists it. Its private
 * state is in its channels and belongs to the library lock; shm/ring.h orders the accesses to the
 * memory that processes share.
 *
 * A sender writes its frames into a segment (shm/segment.h) that the receiver maps. The Unix socket
 * between the two processes carries only file descriptors and wake-ups. A communicator's
 * collectives have one segment for all peers, so that a frame for several peers is written once.
 * Every other channel has its own segment, so that a slow peer holds up nobody else.
 *
 * Each frame has a cell in a ring. Its payload goes to the first of these places that suits it:
 *
 *   the cell     up to CELL_INLINE_BYTES
 *   nowhere      a buffer from ecclMemAlloc, which the peer reads directly (shm/zero_copy.h)
 *   a slot       a payload for one peer; see "Slots" in shm.c
 *   bounce ring  any other payload
 *
 * Cross-memory attach is not used. process_vm_readv saves a copy, but in a bare loop of two
 * processes it was slower than two copies through slots at every size from 16 KiB to 48 MiB, and
 * containers often forbid it. */
#ifndef ECCL_TRANSPORT_SHM_SHM_H
#define ECCL_TRANSPORT_SHM_SHM_H

#include "transport/transport.h"

extern const struct transport shm_transport;

#endif
