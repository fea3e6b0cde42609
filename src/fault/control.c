#include "fault/control.h"

#include "fault/state.h"
#include "transport/control_packet.h"

#include <string.h>

struct control_message control_message(enum control_kind kind, bool is_for_pair) {
  struct control_message message;
  memset(&message, 0, sizeof message);
  message.kind = kind;
  message.is_for_pair = is_for_pair;
  return message;
}

void control_send(struct comm_shared *shared, int peer, const struct control_message *message) {
  /* If the network returns, the lost ranks must not take this side's view of who was cut off. */
  if (message->kind != CONTROL_HOST_LOST || !fault_is_lost(shared, peer))
    control_packet_send(&shared->table, peer, message, sizeof *message);
}

void control_flood(const struct comm_context *context, const struct control_message *message) {
  struct comm_shared *shared = context->shared;
  for (int rank = 0; rank < context->size; rank++) {
    int peer = context_parent_rank(context, rank);
    if (rank != context->rank && !fault_is_lost(shared, peer) &&
        (context->is_pair || rank_is_own_neighbour(shared, peer) ||
         peer_table_is_connected(&shared->table, peer)))
      control_send(shared, peer, message);
  }
}
