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

static char *memory_of(const struct depot *depot, const struct send_slot *slot) {
  return depot->queue->staging + CALL_AREA_BYTES + (size_t)(slot - depot->send_slots) * SLOT_BYTES;
}

/* Starts the fetch if it has not been; NULL if that must wait for a slot. */
static const struct send_slot *slot_for(const struct request *send, size_t offset) {
  struct depot *depot = send->staging->depot;
  struct send_slot *vacant = NULL;
  for (struct send_slot *slot = depot->send_slots; slot < depot->send_slots + SEND_SLOTS; slot++) {
    if (slot->owner == send && slot->offset == offset)
      return slot;
    if (!vacant && !slot->owner && queue_has_copied(depot->queue, TO_HOST, slot->ticket))
      vacant = slot;
  }
  if (!vacant)
    return NULL;
  ecclDeviceCopy_t copy = {memory_of(depot, vacant), (char *)send->message.mail.buffer + offset,
                           size_min(SLOT_BYTES, send->message.bytes - offset)};
  *vacant = (struct send_slot){send, offset, queue_copy(depot->queue, TO_HOST, &copy, 1)};
  return vacant;
}

const void *staging_payload(const struct request *send) {
  const struct depot *depot = send->staging->depot;
  size_t done = send->message.bytes_done;
  size_t start = done - done % SLOT_BYTES;
  size_t end = size_min(send->message.bytes, round_up(done + 1, TURN_BYTES));
  end = size_min(end, start + SLOTS_AHEAD * SLOT_BYTES);
  const struct send_slot *slot = slot_for(send, start);
  for (size_t ahead = start + SLOT_BYTES; slot && ahead < end && slot_for(send, ahead);)
    ahead += SLOT_BYTES;
  if (staging_has_failed(send) || !slot || !queue_has_copied(depot->queue, TO_HOST, slot->ticket))
    return NULL;
  return memory_of(depot, slot) + (done - start);
}

static void vacate_slots(const struct request *send, size_t before) {
  struct depot *depot = send->staging->depot;
  for (struct send_slot *slot = depot->send_slots; slot < depot->send_slots + SEND_SLOTS; slot++)
    if (slot->owner == send && slot->offset + SLOT_BYTES <= before)
      slot->owner = NULL;
}

bool staging_sent(const struct request *send) {
  vacate_slots(send, send->message.bytes_done);
  return send->message.bytes_done % TURN_BYTES != 0;
}

void staging_forget(const struct request *request) {
  struct depot *depot = request->staging->depot;
  vacate_slots(request, SIZE_MAX);
  if (depot->unstored_owner == request)
    depot->unstored.bytes = 0;
}

/* ---- Receiving ---- */

static void store(struct depot *depot) {
  if (depot->unstored.bytes)
    depot->unstored_owner->staging->ticket = depot->receive_tickets[depot->receive_slot] =
        queue_copy(depot->queue, TO_DEVICE, &depot->unstored, 1);
  depot->unstored.bytes = 0;
}

/* NULL while the next slot is still being stored. */
static char *reserve(struct depot *depot, size_t bytes) {
  if (depot->receive_used + bytes > SLOT_BYTES) {
    store(depot);
    size_t next = (depot->receive_slot + 1) % RECEIVE_SLOTS;
    if (!queue_has_copied(depot->queue, TO_DEVICE, depot->receive_tickets[next]))
      return NULL;
    depot->receive_slot = next;
    depot->receive_used = 0;
  }
  depot->receive_used += bytes;
  return depot->queue->staging + CALL_AREA_BYTES + (SEND_SLOTS + depot->receive_slot) * SLOT_BYTES +
         depot->receive_used - bytes;
}

bool staging_deliver(struct request *receive, const void *payload, size_t bytes) {
  struct depot *depot = receive->staging->depot;
  struct message *message = &receive->message;
  char *place = staging_has_failed(receive) ? NULL : reserve(depot, bytes);
  if (!place)
    return false;
  /* With the lock held: another family's receive could otherwise store the slot meanwhile. */
  memcpy(place, payload, bytes);
  if (depot->unstored_owner != receive)
    store(depot);
  if (!depot->unstored.bytes)
    depot->unstored =
        (ecclDeviceCopy_t){place, (char *)message->mail.buffer + message->bytes_done, 0};
  depot->unstored_owner = receive;
  depot->unstored.bytes += bytes;
  if (message->bytes_done + bytes == message->bytes || depot->receive_used == SLOT_BYTES)
    store(depot);
  return true;
}

bool staging_has_landed(const struct request *receive) {
  const struct staging *staging = receive->staging;
  return !staging_has_failed(receive) &&
         queue_has_copied(staging->depot->queue, TO_DEVICE, staging->ticket);
}
