/* The host memory through which requests on device buffers are staged.
 *
 * Data is fetched from the device into staging memory ahead of its use, and results are stored to
 * the device from there. A staged request ends when its results are on the device. Collectives are
 * staged by schedule/staging.h and messages by p2p/staging.h. stream/ provides the memory. All of
 * it is guarded by the library lock. */
#ifndef ECCL_CORE_STAGING_H
#define ECCL_CORE_STAGING_H

#include "core/request.h"
#include "device/queue.h"

/* A device queue's staging memory has three areas: for collectives, for sends and for receives. */
#define CALL_AREA_BYTES (8 * MIB)
#define STAGING_SLOT_BYTES (256 * KIB)
#define SEND_SLOTS 16
#define RECEIVE_SLOTS 8
#define STAGING_BYTES (CALL_AREA_BYTES + (SEND_SLOTS + RECEIVE_SLOTS) * STAGING_SLOT_BYTES)

/* The least memory that a collective needs: room for the source and the result of one step. */
#define CALL_MIN_BYTES (2 * FRAME_MAX_BYTES)

/* What the requests on one device queue share. Zero all but `queue` before a job starts. A `copy`
 * is the sequence number that queue_copy returned. */
struct staging_pool {
  struct device_queue *queue;
  struct send_slot {
    const struct request *owner;
    size_t offset; /* in the owner's buffer */
    uint64_t copy;
  } send_slots[SEND_SLOTS];
  /* Receives fill their slots one after another. */
  uint64_t receive_copies[RECEIVE_SLOTS];
  size_t receive_slot, receive_used;
  ecclDeviceCopy_t unstored; /* the bytes received last, kept back in case more follow them */
  const struct request *unstored_owner;
};

/* The part that belongs to one request. */
struct staging {
  struct staging_pool *pool;
  /* A collective's memory, which it may share with other collectives of its context. */
  char *memory;
  size_t bytes;
  uint64_t last_store; /* of a receive */
};

#endif
