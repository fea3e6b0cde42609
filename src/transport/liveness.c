#include "transport/liveness.h"

#include "base/clock.h"
#include "net/process.h"

static void set_status(struct peer *peer, enum peer_status status) {
  peer->status = status;
  peer->status_since = clock_now();
}

static void reconnect(struct peer_table *table, int peer, const struct connection *lost) {
  struct connection *connection = peer_table_connection_to(table, peer);
  if (!connection)
    return;
  /* Try only the address that worked before. Another address may drop packets silently, which would
   * delay the result. */
  if (listen_address_has_address(&connection->listen_address, &lost->peer_address)) {
    connection->listen_address.addresses[0] = lost->peer_address;
    connection->listen_address.address_count = 1;
  }
  process_connect(connection);
}

static void mark_broken(struct peer_table *table, int peer) {
  set_status(&table->peers[peer], PEER_BROKEN);
  table->events->disconnected(table, peer);
}

void liveness_connection_opened(struct peer_table *table, int peer) {
  if (table->peers[peer].status == PEER_LOST)
    mark_broken(table, peer);
}

void liveness_connection_closed(struct peer_table *table, int peer,
                                const struct connection *connection, enum peer_status status) {
  enum peer_status before = table->peers[peer].status;
  if (peer_status_is_final(before) || before == PEER_DROPPED)
    return;
  bool was_lost = before == PEER_LOST || before == PEER_BROKEN;
  if (status == PEER_UNREACHABLE && before == PEER_LOST)
    mark_broken(table, peer);
  else if (status != PEER_UNREACHABLE || !before)
    set_status(&table->peers[peer], status);
  if (status == PEER_LOST)
    reconnect(table, peer, connection);
  else if (status == PEER_ENDED && was_lost)
    table->events->died(table, peer);
}

void liveness_peer_left(struct peer_table *table, int peer, uint64_t successor) {
  set_status(&table->peers[peer], PEER_LEFT);
  table->peers[peer].successor = successor;
}

void liveness_peer_ended(struct peer_table *table, int peer) {
  if (!peer_status_is_final(table->peers[peer].status))
    set_status(&table->peers[peer], PEER_ENDED);
}
