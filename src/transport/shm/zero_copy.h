/* Zero copy between processes, for buffers from ecclMemAlloc. The peer maps this process's heap
 * segments, reads a payload from the caller's own buffer, and may write its reply straight into the
 * caller's output.
 *
 * A stalled peer may wake and write a reply after the call has failed. So a reply buffer must lie
 * in whole pages of the output, and a reclaim replaces those pages with private ones.
 *
 * Only shm.c calls this. Its state belongs to the lock of the channel's arena. */
#ifndef ECCL_TRANSPORT_SHM_ZERO_COPY_H
#define ECCL_TRANSPORT_SHM_ZERO_COPY_H

#include "transport/shm/peer.h"

/* Starts as zeros. */
struct shm_zero_copy {
  /* The queue of reply buffers to which the peer may be writing. */
  struct {
    void *address;
    size_t bytes;
  } awaited[MAX_AWAITED_REPLIES];
  unsigned replies_requested, replies_received;

  /* The peer's reply buffers for the frames last peeked and consumed, if LOCATION_HEAP. */
  struct location reply_to_peeked, reply_to_consumed;
  struct store_choice stores;
  struct timed_write reply_write; /* which the caller makes */
};

/* See p2p_zero_copy_bytes in struct transport. */
size_t shm_zero_copy_message_bytes(const void *buffer, size_t bytes);
/* Lets the peer read the payload in place, or writes the payload into the reply buffer that the
 * peer named. Fills in `locations` with the cell's `location` and `reply`. Returns false if the
 * payload must be copied through the segment instead. */
bool shm_zero_copy_send(struct shm_zero_copy *zero_copy, const struct channel *channel,
                        const struct outgoing_frame *send, struct location locations[2]);
/* Returns the cell's `reply` for a frame without a payload. */
struct location shm_zero_copy_name_reply(struct shm_zero_copy *zero_copy,
                                         const struct channel *channel,
                                         const struct outgoing_frame *send);
/* Makes sure that no reply from the peer reaches this process's buffers any more. */
void shm_zero_copy_reclaim(struct shm_zero_copy *zero_copy);

/* Notes the reply buffer of a cell. Returns false until the peer's heap segment has been mapped. */
bool shm_zero_copy_peek_reply(struct shm_zero_copy *zero_copy, const struct channel *channel,
                              const struct cell *cell);
/* The address of a buffer in the peer's heap; NULL if `location` is none, or is not mapped yet. */
char *shm_zero_copy_address(const struct channel *channel, struct location location, size_t bytes);
/* Gives `reply` the reply buffer of the frame last peeked, if that has one. */
void shm_zero_copy_prepare_reply(struct shm_zero_copy *zero_copy, const struct channel *channel,
                                 struct outgoing_frame *reply, size_t bytes);
/* The oldest reply buffer; NULL if none is awaited or if it has another length. */
const void *shm_zero_copy_next_reply(const struct shm_zero_copy *zero_copy, size_t bytes);

#endif
