#include "comm/fabric.h"

#include "core/waiter.h"
#include "fault/control.h"
#include "fault/fault.h"
#include "transport/channel.h"

/* The transport gives its decision well before this, unless the peer is stopped. The first call
 * then waits for the decision instead. */
#define MAX_WAIT (10 * SECOND)

void fabric_report_fallback(struct comm_shared *shared, const struct error *cause) {
  static bool has_warned;
  if (shared->has_fallen_back)
    return;
  shared->has_fallen_back = true;
  struct control_message message = control_message(CONTROL_FELL_BACK, false);
  error_describe(&message.failure.error, ecclSystemError, "%.*s", ERROR_TEXT_SIZE - 1, cause->text);
  control_flood(&shared->parent, &message);
  if (shared->parent.rank != 0)
    return;
  LOG(has_warned ? LOG_INFO : LOG_WARN,
      "some ranks use TCP in place of RDMA (ECCL_TRANSPORT=shm,tcp does so without trying): %s",
      message.failure.error.text);
  has_warned = true;
}

static bool needs_proof(const struct peer_table *table, int peer) {
  return peer != table->rank && peer_table_transport(table, peer)->connect;
}

/* The ranks of a host take different partners, mostly on the next host. Returns -1 for none. */
static int choose_partner(const struct peer_table *table) {
  int candidates = 0;
  int turn = 0;
  for (int peer = 0; peer < table->size; peer++) {
    candidates += needs_proof(table, peer);
    turn += peer < table->rank && !needs_proof(table, peer) && !peer_table_is_remote(table, peer);
  }
  if (!candidates)
    return -1;
  int partner = table->rank;
  for (int left = turn % candidates + 1; left > 0; left -= needs_proof(table, partner))
    partner = (partner + 1) % table->size;
  return partner;
}

ecclResult_t fabric_prove(struct comm_shared *shared, struct error *error) {
  struct peer_table *table = &shared->table;
  if (table->unused_hardware.result && peer_infos_span_hosts(table->infos, table->size))
    fabric_report_fallback(shared, &table->unused_hardware);
  int partner = choose_partner(table);
  struct channel *channel =
      partner < 0 ? NULL : peer_table_channel(table, partner, CHANNEL_COLLECTIVE);
  if (!channel)
    return ecclSuccess;
  int64_t deadline = clock_now() + MAX_WAIT;
  struct idle_timer timer = {0};
  ecclResult_t result = channel_connect(channel, error);
  for (; result == ecclInProgress && !table->peers[partner].status && clock_now() < deadline;
       result = channel_connect(channel, error)) {
    progress_short_sleep(&shared->parent, &timer);
    if (fault_was_cancelled_here(&shared->parent)) {
      *error = shared->parent.error;
      return error->result;
    }
  }
  return result == ecclInProgress ? ecclSuccess : result;
}
