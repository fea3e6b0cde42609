#include "transport/ofi/grants.h"

#include "base/fork.h"
#include "transport/ofi/send.h"

static struct slots {
  struct buffer_pool pool;
  size_t peers, writers; /* a writer is a peer that wants more than one slot */
} slots;

AFTER_FORK_IN_CHILD() {
  slots = (struct slots){0};
}

void grants_open(void) {
  slots = (struct slots){0};
  buffer_pool_init(&slots.pool, sizeof(struct incoming), LONG_BUFFER_BYTES, FI_REMOTE_WRITE);
}

void grants_close(void) {
  buffer_pool_free(&slots.pool);
}

static size_t pool_limit(void) {
  size_t limit = mr_limits.pool_bytes * 3 / 4 / LONG_BUFFER_BYTES;
  return mr_limits.locked_bytes ? limit : limit + slots.peers;
}

static void set_wanted(struct ofi_peer *peer, int wanted) {
  slots.peers += (size_t)((wanted > 0) - (peer->wanted_slots > 0));
  slots.writers += (size_t)((wanted > 1) - (peer->wanted_slots > 1));
  peer->wanted_slots = wanted;
}

void grants_stop(struct ofi_peer *peer) {
  set_wanted(peer, 0);
}

size_t grants_max_held(void) {
  return pool_limit() / 2;
}

static void end_grant(struct incoming *slot) {
  list_remove(&slot->buffer.link);
  slot->writer->slot_count--;
  slot->writer = NULL;
}

bool grants_replenish(struct ofi_peer *peer) {
  if (peer->slot_count > peer->wanted_slots / 2)
    return true;
  struct grant grants[MAX_GRANTS];
  uint32_t count = 0;
  for (struct incoming *slot;
       peer->slot_count < peer->wanted_slots &&
       (slot = (struct incoming *)buffer_pool_get(&slots.pool, pool_limit()));
       peer->slot_count++) {
    slot->writer = peer;
    message_header_in(&slot->buffer)->cookie = (struct cookie){0};
    list_append(&peer->slots, &slot->buffer.link);
    grants[count] = (struct grant){slot->buffer.remote, slot->buffer.index};
    grants[count++].remote.address += HEADER_OFFSET;
  }
  if (count)
    ofi_send_control(peer,
                     &(struct packet){.kind = PACKET_OFI_GRANT, .bytes = count * sizeof *grants},
                     grants, NULL, 0);
  return peer->slot_count > 0;
}

ecclResult_t grants_add_peer(struct ofi_peer *peer, struct error *error) {
  if (list_empty(&slots.pool.spare))
    TRY(buffer_pool_grow(&slots.pool, error));
  set_wanted(peer, 1);
  grants_replenish(peer);
  return ecclSuccess;
}

void grants_remove_peer(struct ofi_peer *peer) {
  for (struct incoming *slot; (slot = LIST_FIRST(&peer->slots, struct incoming, buffer.link));) {
    end_grant(slot);
    buffer_pool_retire(&slot->buffer);
  }
  grants_stop(peer);
}

struct incoming *grants_find_slot(uint64_t index) {
  struct incoming *slot =
      index <= UINT32_MAX ? (struct incoming *)buffer_pool_at(&slots.pool, (uint32_t)index) : NULL;
  return slot && slot->writer ? slot : NULL;
}

void grants_use_up(struct incoming *slot) {
  struct ofi_peer *peer = slot->writer;
  end_grant(slot);
  size_t share = size_max(grants_max_held() / size_max(slots.writers, 1), 2);
  if (peer->has_probe)
    set_wanted(peer, (int)size_min(2 * (size_t)peer->wanted_slots, size_min(share, MAX_GRANTS)));
}

bool grants_take_back(struct ofi_peer *peer, const struct receive_buffer *buffer) {
  const struct grant *grants = (const void *)buffer->payload;
  for (size_t i = 0; i < buffer->packet.bytes / sizeof *grants; i++) {
    struct incoming *slot = grants_find_slot(grants[i].index);
    if (!slot || slot->writer != peer)
      return false;
    end_grant(slot);
    buffer_pool_put(&slot->buffer);
  }
  set_wanted(peer, 1);
  grants_replenish(peer);
  return true;
}
