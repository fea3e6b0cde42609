/* A send is fetched a few slots ahead of its frames. The frames of all receives are gathered in
 * slots, which are stored as they fill. Neither keeps a slot while it waits to be matched, so any
 * number of messages can share a few. */
#include "core/staging.h"
#include "base/lock.h"
#include "p2p/p2p.h"

#define SLOTS_AHEAD 4
/* A send lets the peer's other messages have a turn after this much. */
#define TURN_BYTES (8 * MIB)

_Static_assert(SLOT_BYTES % MESSAGE_CHUNK_BYTES == 0 && EAGER_MAX_BYTES <= SLOT_BYTES,
               "a frame lies in one slot");

/* ---- Sending ---- */

static char *memory_of(const struct staging_pool *pool, const struct send_slot *slot) {
  return pool->queue->staging + CALL_AREA_BYTES + (size_t)(slot - pool->send_slots) * SLOT_BYTES;
}

/* Starts the fetch if it has not been; NULL if that must wait for a slot. */
static const struct send_slot *slot_for(const struct request *request_to_send, size_t offset) {
  struct staging_pool *pool = request_to_send->staging->pool;
  struct send_slot *vacant = NULL;
  for (struct send_slot *slot = pool->send_slots; slot < pool->send_slots + SEND_SLOTS; slot++) {
    if (slot->owner == request_to_send && slot->offset == offset)
      return slot;
    if (!vacant && !slot->owner && queue_has_copied(pool->queue, TO_HOST, slot->ticket))
      vacant = slot;
  }
  if (!vacant)
    return NULL;
  ecclDeviceCopy_t copy = {memory_of(pool, vacant),
                           (char *)request_to_send->message.args.buffer + offset,
                           size_min(SLOT_BYTES, request_to_send->message.bytes - offset)};
  *vacant = (struct send_slot){request_to_send, offset, queue_copy(pool->queue, TO_HOST, &copy, 1)};
  return vacant;
}

const void *staging_payload(const struct request *request_to_send) {
  const struct staging_pool *pool = request_to_send->staging->pool;
  size_t done = request_to_send->message.bytes_done;
  size_t start = done - done % SLOT_BYTES;
  size_t end = size_min(request_to_send->message.bytes, round_up(done + 1, TURN_BYTES));
  end = size_min(end, start + SLOTS_AHEAD * SLOT_BYTES);
  const struct send_slot *slot = slot_for(request_to_send, start);
  for (size_t ahead = start + SLOT_BYTES; slot && ahead < end && slot_for(request_to_send, ahead);)
    ahead += SLOT_BYTES;
  if (staging_has_failed(request_to_send) || !slot ||
      !queue_has_copied(pool->queue, TO_HOST, slot->ticket))
    return NULL;
  return memory_of(pool, slot) + (done - start);
}

static void vacate_slots(const struct request *request_to_send, size_t before) {
  struct staging_pool *pool = request_to_send->staging->pool;
  for (struct send_slot *slot = pool->send_slots; slot < pool->send_slots + SEND_SLOTS; slot++)
    if (slot->owner == request_to_send && slot->offset + SLOT_BYTES <= before)
      slot->owner = NULL;
}

bool staging_sent(const struct request *request_to_send) {
  vacate_slots(request_to_send, request_to_send->message.bytes_done);
  return request_to_send->message.bytes_done % TURN_BYTES != 0;
}

void staging_forget(const struct request *request) {
  struct staging_pool *pool = request->staging->pool;
  vacate_slots(request, SIZE_MAX);
  if (pool->unstored_owner == request)
    pool->unstored.bytes = 0;
}

/* ---- Receiving ---- */

static void store(struct staging_pool *pool) {
  if (pool->unstored.bytes)
    pool->unstored_owner->staging->ticket = pool->receive_tickets[pool->receive_slot] =
        queue_copy(pool->queue, TO_DEVICE, &pool->unstored, 1);
  pool->unstored.bytes = 0;
}

/* NULL while the next slot is still being stored. */
static char *reserve(struct staging_pool *pool, size_t bytes) {
  if (pool->receive_used + bytes > SLOT_BYTES) {
    store(pool);
    size_t next = (pool->receive_slot + 1) % RECEIVE_SLOTS;
    if (!queue_has_copied(pool->queue, TO_DEVICE, pool->receive_tickets[next]))
      return NULL;
    pool->receive_slot = next;
    pool->receive_used = 0;
  }
  pool->receive_used += bytes;
  return pool->queue->staging + CALL_AREA_BYTES + (SEND_SLOTS + pool->receive_slot) * SLOT_BYTES +
         pool->receive_used - bytes;
}

bool staging_deliver(struct request *receive, const void *payload, size_t bytes) {
  struct staging_pool *pool = receive->staging->pool;
  struct message *message = &receive->message;
  char *place = staging_has_failed(receive) ? NULL : reserve(pool, bytes);
  if (!place)
    return false;
  /* With the lock held: another family's receive could otherwise store the slot meanwhile. */
  memcpy(place, payload, bytes);
  if (pool->unstored_owner != receive)
    store(pool);
  if (!pool->unstored.bytes)
    pool->unstored =
        (ecclDeviceCopy_t){place, (char *)message->args.buffer + message->bytes_done, 0};
  pool->unstored_owner = receive;
  pool->unstored.bytes += bytes;
  if (message->bytes_done + bytes == message->bytes || pool->receive_used == SLOT_BYTES)
    store(pool);
  return true;
}

bool staging_has_landed(const struct request *receive) {
  const struct staging *staging = receive->staging;
  return !staging_has_failed(receive) &&
         queue_has_copied(staging->pool->queue, TO_DEVICE, staging->ticket);
}
