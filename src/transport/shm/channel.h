/* The state of a shared-memory channel, for shm.c and setup.c. It belongs to the lock of the
 * channel's arena. */
#ifndef ECCL_TRANSPORT_SHM_CHANNEL_H
#define ECCL_TRANSPORT_SHM_CHANNEL_H

#include "transport/shm/segment.h"
#include "transport/shm/zero_copy.h"

struct shm_channel {
  struct channel channel;
  struct shm_peer *peer; /* NULL until either direction has a ring */
  struct slots *slots;   /* likewise; or if memory ran out */

  struct ring_view incoming;
  uint32_t consumed;
  bool is_reclaimed;
  const void *payload; /* of the frame that was last peeked */
  size_t payload_bytes;
  struct location location;
  struct mapping peer_mapping;

  struct shm_reader *reader; /* the peer; it has no ring until it has been sent the segment */
  bool can_send;             /* it has one */
  bool uses_slots;
  uint32_t sent_at_last_wake, consumed_at_last_wake;
  uint32_t reader_wakes, writer_wakes; /* the peer's requests that have been served */

  /* A slot into which the next payload is written while it is being read. It stays out of the
   * peer's list, where another communicator's thread could take it. */
  bool is_slot_refilled, has_refilled_slot;
  struct slot refilled_slot;

  struct shm_zero_copy zero_copy;
};

static inline struct shm_channel *shm_of(struct channel *channel) {
  return CONTAINER_OF(channel, struct shm_channel, channel);
}

/* For a refilled slot whose frame will not be sent after all. */
static inline void return_refilled_slot(struct shm_channel *shm) {
  if (shm->has_refilled_slot)
    slots_keep(shm->slots, shm->refilled_slot);
  shm->has_refilled_slot = false;
}

#endif
