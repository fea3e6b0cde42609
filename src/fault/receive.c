#include "fault/receive.h"

#include "core/order.h"
#include "fault/detector.h"
#include "fault/fault.h"
#include "fault/mismatch.h"
#include "fault/state.h"
#include "fault/watchdog.h"

static bool is_rank(const struct comm_shared *shared, int rank) {
  return rank >= 0 && rank < shared->parent.size;
}

static bool is_other_rank(const struct comm_shared *shared, int rank) {
  return is_rank(shared, rank) && rank != shared->parent.rank;
}

static void on_error(struct comm_context *context, int peer, struct control_message *message) {
  struct error *error = &message->failure.error;
  error->text[sizeof error->text - 1] = '\0';
  if (error->result != ecclInvalidUsage && error->result != ecclTimeout)
    error->result = ecclRemoteError;
  int first = message->failure.first_dead;
  if (is_other_rank(context->shared, first) && message->failure.first_is_lost)
    detector_on_host_lost(context->shared, first, peer);
  else if (is_other_rank(context->shared, first))
    detector_declare_dead(context->shared, first);
  /* A withdrawn message fails only the context of its request here, which p2p/ looks up. */
  if (message->kind != CONTROL_WITHDRAWN)
    fault_on_peer_error(context, message);
}

/* No rank can finish a collective without a root before all ranks have begun it. */
static bool needs_all_ranks(const struct signature *call) {
  return call->collective >= COLLECTIVES || !collective_traits[call->collective].has_root;
}

/* The peer waits in a collective that this rank has not issued. Tells the peer if that collective
 * can never complete. */
static void on_probe_from_ahead(struct comm_context *context, int peer,
                                const struct signature *call) {
  struct comm_shared *shared = context->shared;
  struct error error;
  if (fault_knows_of_death(context) && (shared->finalized || needs_all_ranks(call)))
    fault_describe_peer(shared, shared->fault->first_dead, &error);
  else if (shared->finalized)
    fault_describe_finalized(shared, shared->parent.rank, &error);
  else
    return;
  struct control_message message = fault_message(context, CONTROL_PENDING, &error, call->sequence);
  control_send(shared, peer, &message);
}

/* The peer may have had no connection to this rank when the error was flooded. */
static void repeat_error(struct comm_context *context, int peer) {
  struct control_message message = fault_message_of_failed(context, CONTROL_FAILED);
  detector_tell_deaths(context->shared, peer);
  /* A rank that is destroying the communicator is about to leave, which is not a failure. */
  if (!context->fault->spares_peers || !context->shared->closing)
    control_send(context->shared, peer, &message);
}

static void on_probe(struct comm_context *context, int peer,
                     const struct control_message *message) {
  if (context->error.result) {
    repeat_error(context, peer);
    return;
  }
  const struct signature *call = &message->probe.call;
  if (message->probe.is_collective && order_compare(call->sequence, context->sequence) > 0)
    on_probe_from_ahead(context, peer, call);
  else if (message->probe.is_collective)
    mismatch_on_probe(context, peer, call);
  watchdog_on_probe(context, peer);
}

void fault_receive(struct comm_context *context, int peer, struct control_message *message) {
  struct comm_shared *shared = context->shared;
  switch (message->kind) {
  case CONTROL_FAILED:
  case CONTROL_REVOKED:
  case CONTROL_WITHDRAWN:
  case CONTROL_PENDING:
    on_error(context, peer, message);
    break;
  case CONTROL_PROBE:
    on_probe(context, peer, message);
    break;
  case CONTROL_PROBE_REPLY:
    watchdog_on_reply(shared, peer, &message->reply);
    break;
  case CONTROL_DIED:
    if (is_other_rank(shared, message->died.rank) && is_rank(shared, message->died.reporter))
      detector_on_died(shared, message->died.rank, message->died.reporter);
    break;
  case CONTROL_HOST_LOST:
    if (is_rank(shared, message->died.rank))
      detector_on_host_lost(shared, message->died.rank, peer);
    break;
  case CONTROL_EXITS:
    detector_note_exits(shared);
    break;
  default:
    break;
  }
}
