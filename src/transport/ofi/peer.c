#include "transport/ofi/peer.h"

#include "base/array.h"
#include "base/fork.h"

#include <stdlib.h>

struct list ofi_peers = LIST_INITIALIZER(ofi_peers);

/* By the index in a cookie. */
static struct table {
  struct ofi_peer **peers;
  uint32_t length;
  size_t capacity;
} table;

AFTER_FORK_IN_CHILD() {
  list_init(&ofi_peers);
  table.length = 0;
}

/* Returns the table's length if memory ran out. */
static uint32_t find_free_index(void) {
  for (uint32_t index = 0; index < table.length; index++)
    if (!table.peers[index])
      return index;
  if (!ARRAY_RESERVE(table.peers, table.capacity, (size_t)table.length + 1))
    return table.length;
  table.peers[table.length] = NULL;
  return table.length++;
}

struct ofi_peer *ofi_peer_create(struct connection *connection) {
  struct error error;
  (void)error_no_memory(&error);
  uint32_t index = find_free_index();
  struct ofi_peer *peer = index < table.length ? calloc(1, sizeof *peer) : NULL;
  if (!peer || random_fill(&peer->local_cookie.secret, sizeof(struct secret), &error)) {
    free(peer);
    connection_fail(connection, &error);
    return NULL;
  }
  peer->connection = connection;
  peer->local_cookie.index = index;
  list_init(&peer->probing_link);
  list_init(&peer->waiting);
  list_init(&peer->delayed_link);
  list_init(&peer->out_of_order);
  list_init(&peer->slots);
  list_append(&ofi_peers, &peer->link);
  connection->users++;
  return table.peers[index] = connection->ofi = peer;
}

void ofi_peer_free(struct ofi_peer *peer) {
  list_remove(&peer->link);
  list_remove(&peer->probing_link);
  list_remove(&peer->delayed_link);
  peer->connection->ofi = NULL;
  peer->connection->users--;
  table.peers[peer->local_cookie.index] = NULL;
  free(peer);
  if (list_empty(&ofi_peers)) {
    free(table.peers);
    table = (struct table){0};
  }
}

struct ofi_peer *ofi_peer_find(const struct cookie *cookie) {
  struct ofi_peer *peer = cookie->index < table.length ? table.peers[cookie->index] : NULL;
  return peer && secret_equal(&cookie->secret, &peer->local_cookie.secret) ? peer : NULL;
}

ecclResult_t ofi_peer_address(struct ofi_peer *peer, enum endpoint_kind kind, fi_addr_t *address,
                              struct error *error) {
  if (peer->address_generations[kind] != fabric.endpoints[kind].generation)
    TRY(endpoint_resolve(&fabric.endpoints[kind], peer->name, &peer->addresses[kind], error));
  peer->address_generations[kind] = fabric.endpoints[kind].generation;
  *address = peer->addresses[kind];
  return ecclSuccess;
}

void ofi_peer_tell(struct ofi_peer *peer, enum setup_kind kind, const void *payload, size_t bytes) {
  struct packet packet = {
      .kind = PACKET_OFI_SETUP, .bytes = (uint32_t)bytes, .header.words = {kind}};
  connection_send(peer->connection, &packet, payload);
}

void ofi_peer_fail(struct ofi_peer *peer, const struct error *error) {
  if (!peer->own_decision) {
    peer->own_decision = DECISION_TCP;
    peer->refusal = *error;
    fabric.has_progressed = true;
    ofi_peer_tell(peer, SETUP_REFUSE, error->text, strlen(error->text));
  }
  /* The connection may say that the peer has left in good order, or has refused the fabric. */
  bool was_failing_peer = fabric.is_failing_peer;
  fabric.is_failing_peer = true;
  while (!ofi_peer_is_refused(peer) && connection_receive(peer->connection)) {
  }
  fabric.is_failing_peer = was_failing_peer;
  if (!ofi_peer_is_usable(peer))
    return;
  LOG(LOG_WARN, "%s", error->text);
  connection_close(peer->connection, PEER_LOST);
}
