/* The shared-memory transport, for ranks on one host. transport/registry.c lists it. Its private
 * state is in its channels and belongs to the library lock; shm/ring.h orders the accesses to the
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

/* ---- For transport/dispatch.c ---- */

/* Takes over a PACKET_MEMORY and returns true, unless the packet is for a channel. */
bool shm_receive_process_memory(struct connection *connection, struct receive_buffer *buffer);
/* Tells the sender of a PACKET_MEMORY for a channel that its frames will never be read. */
void shm_refuse_ring(const struct receive_buffer *buffer);
void shm_on_connection_freed(struct connection *connection);
/* Gives back the memory that has not been needed since the previous call. */
void shm_trim(void);
/* The process is about to close its listener with channels still open. It reads no more payloads
 * outside their cells. */
void shm_halt(void);
/* Call it when all channels and connections are closed. */
void shm_shut_down(void);

#endif
