/* Sets up the memory of shared-memory channels, and gives it back. shm.c and transport/dispatch.c
 * call it with the library lock, to which its state belongs. */
#ifndef ECCL_TRANSPORT_SHM_SETUP_H
#define ECCL_TRANSPORT_SHM_SETUP_H

#include "transport/shm/channel.h"

/* ---- For shm.c ---- */

/* Set by shm_halt: peers take this process for ended, and may overwrite what it has not read. */
extern bool shm_is_halted;

/* Sends the segment to the peer. Returns false if that must be tried again later. It widens an
 * arena's lock. */
bool shm_share_segment(struct shm_channel *shm);
/* These three are operations of struct transport. */
bool shm_receive_packet(struct channel *channel, struct receive_buffer *buffer);
void shm_change_arena(struct channel *channel);
void shm_close(struct channel *channel);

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
