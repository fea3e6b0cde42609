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
  if (lost->path.is_tcp && !lost->path.is_local)
    listen_address_confirm(&connection->listen_address, &lost->path.peer.address);
  connection->is_reconnect = true;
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
  bool was_lost = before == PEER_LOST || before == PEER_BROKEN || before == PEER_HOST_LOST;
  if (status == PEER_UNREACHABLE && before == PEER_LOST)
    mark_broken(table, peer);
  else if (status != PEER_UNREACHABLE || !before)
    set_status(&table->peers[peer], status);
  if (status == PEER_LOST)
    reconnect(table, peer, connection);
  else if (status == PEER_ENDED && was_lost)
    table->events->died(table, peer);
  else if (status == PEER_HOST_LOST)
    table->events->host_lost(table, peer);
}

void liveness_peer_left(struct peer_table *table, int peer, uint64_t successor) {
  set_status(&table->peers[peer], PEER_LEFT);
  table->peers[peer].successor = successor;
}

void liveness_peer_failed(struct peer_table *table, int peer, enum peer_status status) {
  if (!peer_status_is_final(table->peers[peer].status))
    set_status(&table->peers[peer], status);
}
