#include "transport/control_packet.h"

#include "base/fork.h"
#include "base/lock.h"
#include "net/process.h"

#include <stdlib.h>

/* The header of PACKET_CONTROL says how to reply, since a process that has closed the table no
 * longer knows the sender's table id or its own rank. */
enum { REPLY_TABLE_ID, REPLY_SOURCE };

struct held_message {
  struct list link;
  int peer;
  size_t bytes;
  char data[];
};

struct closed_table {
  struct list link;
  uint64_t table_id, successor;
};

/* Only tables that have a successor are listed. */
static struct list closed_tables = LIST_INITIALIZER(closed_tables);

AFTER_FORK_IN_CHILD() {
  list_init(&closed_tables);
}

/* ---- Sending ---- */

static void hold_message(struct peer_table *table, int peer, const void *message, size_t bytes) {
  struct held_message *held = malloc(sizeof *held + bytes);
  if (!held) {
    peer_table_fail_no_memory(table);
    return;
  }
  *held = (struct held_message){.peer = peer, .bytes = bytes};
  memcpy(held->data, message, bytes);
  list_append(&table->held_control, &held->link);
}

void control_packet_send(struct peer_table *table, int peer, const void *message, size_t bytes) {
  library_widen();
  if (table->holds_control) {
    hold_message(table, peer, message, bytes);
    return;
  }
  enum peer_status status = table->peers[peer].status;
  if (peer_status_is_final(status) || status == PEER_DROPPED || table->drops_control)
    return;
  struct connection *connection =
      status ? peer_table_connection_to(table, peer) : peer_table_connect(table, peer);
  if (!connection)
    return;
  process_connect(connection);
  struct packet packet = peer_table_packet(table, peer, PACKET_CONTROL);
  packet.bytes = (uint32_t)bytes;
  packet.header.words[REPLY_TABLE_ID] = table->info.table_id;
  packet.header.words[REPLY_SOURCE] = (uint64_t)peer;
  connection_send(connection, &packet, message);
}

void control_packet_hold(struct peer_table *table) {
  table->holds_control = true;
}

void control_packet_release(struct peer_table *table) {
  table->holds_control = false;
  for (struct held_message *held;
       (held = LIST_POP(&table->held_control, struct held_message, link)); free(held))
    control_packet_send(table, held->peer, held->data, held->bytes);
}

/* ---- Leaving ---- */

void control_packet_announce_leaving(const struct peer_table *table) {
  for (int peer = 0; peer < table->size; peer++) {
    struct connection *connection = peer_table_find_connection(table, peer);
    if (!connection || peer_status_is_final(table->peers[peer].status))
      continue;
    struct packet left = peer_table_packet(table, peer, PACKET_LEFT);
    left.header.words[0] = table->successor;
    connection_send(connection, &left, NULL);
  }
}

void control_packet_close(struct peer_table *table) {
  control_packet_announce_leaving(table);
  struct closed_table *closed = table->successor ? malloc(sizeof *closed) : NULL;
  if (closed) {
    *closed = (struct closed_table){.table_id = table->info.table_id, table->successor};
    list_append(&closed_tables, &closed->link);
  }
  for (struct held_message *held;
       (held = LIST_POP(&table->held_control, struct held_message, link));)
    free(held);
}

void control_packet_refuse(struct connection *connection, const struct packet *packet) {
  struct packet left = {.kind = PACKET_LEFT,
                        .table_id = packet->header.words[REPLY_TABLE_ID],
                        .source = (int32_t)packet->header.words[REPLY_SOURCE]};
  LIST_FOR_EACH(struct closed_table, closed, &closed_tables, link) {
    if (closed->table_id == packet->table_id)
      left.header.words[0] = closed->successor;
  }
  connection_send(connection, &left, NULL);
}

void control_packet_forget_closed(void) {
  for (struct closed_table *closed; (closed = LIST_POP(&closed_tables, struct closed_table, link));)
    free(closed);
}
