/* Requests whose buffers the host cannot touch.
 *
 * They send and receive the very frames that they would with host buffers, so peers cannot tell.
 * Only the addresses change: data is fetched into staging memory ahead of its use, and results are
 * stored from there afterwards. A request ends when its results are on the device. Called with the
 * library lock. */
#ifndef ECCL_CORE_STAGING_H
#define ECCL_CORE_STAGING_H

#include "core/request.h"
#include "device/queue.h"

/* A queue's staging memory is these three areas. */
#define CALL_AREA_BYTES (8 * MIB)
#define SLOT_BYTES (256 * KIB)
#define SEND_SLOTS 16
#define RECEIVE_SLOTS 8
#define STAGING_BYTES (CALL_AREA_BYTES + (SEND_SLOTS + RECEIVE_SLOTS) * SLOT_BYTES)

/* The least that a collective can do with: the source and the result of one step. */
#define CALL_MIN_BYTES (2 * FRAME_MAX_BYTES)

/* What the requests of one queue share. Zero all but the queue before a set of them starts. */
struct staging_pool {
  struct device_queue *queue;
  struct send_slot {
    const struct request *owner;
    size_t offset; /* in the owner's buffer */
    uint64_t ticket;
  } send_slots[SEND_SLOTS];

  /* Receives fill the slots in turn. */
  uint64_t receive_tickets[RECEIVE_SLOTS];
  size_t receive_slot, receive_used;
  ecclDeviceCopy_t unstored; /* the latest bytes, which more may follow */
  const struct request *unstored_owner;
};

/* Set `request->staging` between submitting and starting. */
struct staging {
  struct staging_pool *pool;
  /* A collective's memory, which it may share with others of its context. */
  char *memory;
  size_t bytes;
  uint64_t ticket; /* of a receive's last store */
};

/* ---- staging/device.c ---- */

/* Fails the request's context, and returns true, if the queue has failed. */
bool staging_has_failed(const struct request *request);
/* Keeps the deadline of a request. False unless it may be the device that it waits for. */
bool staging_inspect(struct request *request, int64_t now);

/* ---- staging/calls.c ---- */

/* Gives the executor the next steps of its running call, on staging memory; false if it must wait.
 */
bool staging_next_round(const struct request *request);
struct pipeline;
void staging_free(struct pipeline *pipeline);

/* ---- staging/messages.c ---- */

/* Where the send's next frame is; NULL while it is being fetched. Only the first send in line for a
 * peer may ask, and it stays the first until staging_sent returns false. So no send keeps a slot
 * while it waits for another. */
const void *staging_payload(const struct request *send);
bool staging_sent(const struct request *send);

/* Takes the next bytes of a receive; false if there is no room yet. */
bool staging_deliver(struct request *receive, const void *payload, size_t bytes);
/* Whether all of a receive is on the device. */
bool staging_has_landed(const struct request *receive);

/* The message has ended. */
void staging_forget(const struct request *request);

#endif
