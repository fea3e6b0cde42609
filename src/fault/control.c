#include "fault/control.h"

#include "comm/agreement/agreement.h"
#include "transport/control_packet.h"

/* ---- Sending ---- */

void control_send(struct comm_shared *shared, int peer, const struct control_message *control) {
  control_packet_send(&shared->table, peer, control, sizeof *control);
}

void control_spread(const struct comm_context *context, const struct control_message *control) {
  for (int rank = 0; rank < context->size; rank++) {
    int peer = context_parent_rank(context, rank);
    if (rank != context->rank &&
        (context->is_pair || comm_shared_is_neighbour(context->shared, peer) ||
         peer_table_is_connected(&context->shared->table, peer)))
      control_send(context->shared, peer, control);
  }
}

/* ---- What the mailbox reports ---- */

static struct comm_shared *shared_of(struct peer_table *table) {
  return CONTAINER_OF(table, struct comm_shared, table);
}

static void on_control(struct peer_table *table, int peer, const void *data, size_t bytes) {
  struct comm_shared *shared = shared_of(table);
  struct control_message control;
  if (bytes != sizeof control)
    return;
  memcpy(&control, data, sizeof control);
  struct comm_context *context = &shared->parent;
  if (control.of_pair && !(context = comm_shared_pair(shared, peer)))
    fault_no_memory(&shared->parent);
  else if (control.kind <= CONTROL_PENDING)
    fault_on_error(context, peer, &control);
  else if (control.kind == CONTROL_PROBE)
    fault_on_probe(context, peer, &control);
  else if (control.kind == CONTROL_LEAD)
    watchdog_on_lead(shared, peer, &control.lead);
  else if (control.kind == CONTROL_DIED)
    detector_on_died(shared, &control);
  else if (control.kind == CONTROL_LEAVERS)
    detector_note_leavers(shared);
  else if (control.kind == CONTROL_SHRINK)
    agreement_receive(shared, peer, &control.shrink);
}

static void on_died(struct peer_table *table, int peer) {
  fault_declare_dead(shared_of(table), peer);
}

static void on_disconnected(struct peer_table *table, int peer) {
  fault_disconnected(shared_of(table), peer);
}

static void on_messaged(struct peer_table *table, int peer, bool full) {
  p2p_contacted(&shared_of(table)->p2p, peer, full);
}

static void on_broken(struct peer_table *table, const struct error *cause) {
  fault_break(shared_of(table), cause);
}

const struct peer_table_events fault_events = {on_control, on_messaged, on_died, on_disconnected,
                                               on_broken};
