#include "p2p/staging.h"

#include "fault/device.h"

#include <string.h>

#define SLOTS_AHEAD 4
/* After this much, a send lets the other messages to its peer have a turn. */
#define TURN_BYTES (8 * MIB)

/* The send slots are numbered first, and the receive slots after them. */
static char *slot_memory(const struct staging_pool *pool, size_t slot) {
  return pool->queue->staging + CALL_AREA_BYTES + slot * STAGING_SLOT_BYTES;
}

/* ---- Sending ---- */

/* Returns the slot for the bytes at `offset`, and starts their fetch if need be. Returns -1 if no
 * slot is free. */
static int fetch_slot(const struct request *send, size_t offset) {
  struct staging_pool *pool = send->staging->pool;
  int vacant = -1;
  for (int i = 0; i < SEND_SLOTS; i++) {
    const struct send_slot *slot = &pool->send_slots[i];
    if (slot->owner == send && slot->offset == offset)
      return i;
    if (vacant < 0 && !slot->owner && queue_has_copied(pool->queue, TO_HOST, slot->copy))
      vacant = i;
  }
  if (vacant < 0)
    return -1;
  ecclDeviceCopy_t copy = {slot_memory(pool, (size_t)vacant), (char *)send->args.buffer + offset,
                           size_min(STAGING_SLOT_BYTES, p2p_args_bytes(&send->args) - offset)};
  pool->send_slots[vacant] =
      (struct send_slot){send, offset, queue_copy(pool->queue, TO_HOST, &copy, 1)};
  return vacant;
}

const void *staging_fetch(const struct request *send, size_t offset) {
  const struct staging_pool *pool = send->staging->pool;
  size_t start = offset - offset % STAGING_SLOT_BYTES;
  size_t end = size_min(p2p_args_bytes(&send->args), round_up(offset + 1, TURN_BYTES));
  end = size_min(end, start + SLOTS_AHEAD * STAGING_SLOT_BYTES);
  int slot = fetch_slot(send, start);
  for (size_t ahead = start + STAGING_SLOT_BYTES;
       slot >= 0 && ahead < end && fetch_slot(send, ahead) >= 0;)
    ahead += STAGING_SLOT_BYTES;
  if (fault_check_device(send) || slot < 0 ||
      !queue_has_copied(pool->queue, TO_HOST, pool->send_slots[slot].copy))
    return NULL;
  return slot_memory(pool, (size_t)slot) + (offset - start);
}

static void free_slots_before(const struct request *send, size_t offset) {
  struct staging_pool *pool = send->staging->pool;
  for (struct send_slot *slot = pool->send_slots; slot < pool->send_slots + SEND_SLOTS; slot++)
    if (slot->owner == send && slot->offset + STAGING_SLOT_BYTES <= offset)
      slot->owner = NULL;
}

bool staging_keeps_turn(const struct request *send, size_t offset) {
  free_slots_before(send, offset);
  return offset % TURN_BYTES != 0;
}

void staging_release(const struct request *request) {
  struct staging_pool *pool = request->staging->pool;
  free_slots_before(request, SIZE_MAX);
  if (pool->unstored_owner == request)
    pool->unstored.bytes = 0;
}

/* ---- Receiving ---- */

static void flush_unstored(struct staging_pool *pool) {
  if (pool->unstored.bytes)
    pool->unstored_owner->staging->last_store = pool->receive_copies[pool->receive_slot] =
        queue_copy(pool->queue, TO_DEVICE, &pool->unstored, 1);
  pool->unstored.bytes = 0;
}

/* Returns NULL while the next slot is still being stored. */
static char *reserve(struct staging_pool *pool, size_t bytes) {
  if (pool->receive_used + bytes > STAGING_SLOT_BYTES) {
    flush_unstored(pool);
    size_t next = (pool->receive_slot + 1) % RECEIVE_SLOTS;
    if (!queue_has_copied(pool->queue, TO_DEVICE, pool->receive_copies[next]))
      return NULL;
    pool->receive_slot = next;
    pool->receive_used = 0;
  }
  char *memory = slot_memory(pool, SEND_SLOTS + pool->receive_slot) + pool->receive_used;
  pool->receive_used += bytes;
  return memory;
}

bool staging_store(struct request *receive, size_t offset, const void *payload, size_t bytes) {
  struct staging_pool *pool = receive->staging->pool;
  char *memory = fault_check_device(receive) ? NULL : reserve(pool, bytes);
  if (!memory)
    return false;
  /* The lock stays held, or another communicator's receive could store the slot during the copy. */
  memcpy(memory, payload, bytes);
  if (pool->unstored_owner != receive)
    flush_unstored(pool);
  if (!pool->unstored.bytes)
    pool->unstored = (ecclDeviceCopy_t){memory, (char *)receive->args.buffer + offset, 0};
  pool->unstored_owner = receive;
  pool->unstored.bytes += bytes;
  if (offset + bytes == p2p_args_bytes(&receive->args) || pool->receive_used == STAGING_SLOT_BYTES)
    flush_unstored(pool);
  return true;
}

bool staging_is_stored(const struct request *receive) {
  const struct staging *staging = receive->staging;
  return !fault_check_device(receive) &&
         queue_has_copied(staging->pool->queue, TO_DEVICE, staging->last_store);
}
