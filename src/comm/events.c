#include "comm/events.h"

#include "comm/agreement/agreement.h"
#include "comm/comm.h"
#include "comm/fabric.h"
#include "fault/detector.h"
#include "fault/fault.h"
#include "fault/receive.h"
#include "p2p/p2p.h"
#include "status/server.h"

#include <string.h>

static struct comm_shared *shared_of(struct peer_table *table) {
  return CONTAINER_OF(table, struct comm_shared, table);
}

static void on_control(struct peer_table *table, int peer, const void *data, size_t bytes) {
  struct comm_shared *shared = shared_of(table);
  struct control_message message;
  if (bytes != sizeof message)
    return;
  memcpy(&message, data, sizeof message);
  if (message.kind == CONTROL_SHRINK) {
    struct shrink_message shrink;
    memcpy(&shrink, message.shrink, sizeof shrink);
    agreement_receive(shared, peer, &shrink);
    return;
  }
  if (message.kind == CONTROL_STATUS) {
    status_server_on_control(shared, peer, &message);
    return;
  }
  if (message.kind == CONTROL_FELL_BACK) {
    fabric_report_fallback(shared, &message.failure.error);
    return;
  }
  struct ecclComm *comm = message.is_for_pair ? comm_pair(shared, peer) : comm_parent_of(shared);
  if (!comm) {
    fault_no_memory(&shared->parent);
    return;
  }
  fault_receive(comm->context, peer, &message);
  p2p_on_control(comm->context, peer, &message);
}

static void on_p2p_packet(struct peer_table *table, int peer, bool is_full) {
  p2p_on_activity(shared_of(table)->p2p, peer, is_full);
}

static void on_died(struct peer_table *table, int peer) {
  detector_declare_dead(shared_of(table), peer);
}

static void on_host_lost(struct peer_table *table, int peer) {
  detector_declare_lost(shared_of(table), peer);
}

static void on_disconnected(struct peer_table *table, int peer) {
  detector_on_disconnected(shared_of(table), peer);
}

static void on_fell_back(struct peer_table *table, const struct error *cause) {
  fabric_report_fallback(shared_of(table), cause);
}

static void on_broken(struct peer_table *table, const struct error *cause) {
  fault_break(shared_of(table), cause);
}

const struct peer_table_events comm_events = {
    on_control, on_p2p_packet, on_died, on_host_lost, on_disconnected, on_fell_back, on_broken};
