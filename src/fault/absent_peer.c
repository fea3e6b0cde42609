#include "fault/absent_peer.h"

#include "fault/detector.h"
#include "fault/fault.h"
#include "fault/state.h"

/* A peer may have left only because it heard of a failure first. That news is then on its way. */
#define NEWS_TIME (150 * MILLISECOND)
/* How long a call waits to learn whether a lost connection was a death. A peer that is stopped
 * never answers the new connection. */
#define RECONNECT_TIME (700 * MILLISECOND)

static bool is_cause_still_open(const struct comm_context *context, int peer) {
  const struct comm_shared *shared = context->shared;
  const struct peer *absent = &shared->table.peers[peer];
  if (absent->status == PEER_PRESENT || fault_is_listed(shared, peer))
    return false;
  int64_t waited = clock_now() - absent->status_since;
  if (absent->status == PEER_LOST)
    return waited < RECONNECT_TIME;
  bool has_news = !context->is_pair && fault_has_failed_rank(context);
  return !has_news && waited < NEWS_TIME;
}

bool absent_peer_is_explained(const struct request *request, int peer) {
  return !request_error(request)->result &&
         (peer == ECCL_ANY_SOURCE || !is_cause_still_open(request->context, peer));
}

static bool may_have_lost_data(const struct request *request, int peer) {
  return peer != ECCL_ANY_SOURCE && detector_is_cut_off(request->context->shared, peer);
}

/* After a failure or a death, another rank may be absent only because it gave up first. So the
 * error names the first cause, and not necessarily `peer`. */
static struct error error_of(const struct request *request, int peer) {
  const struct comm_context *context = request->context;
  const struct comm_shared *shared = context->shared;
  int first_dead = shared->fault->first_dead;
  bool has_lost_data = may_have_lost_data(request, peer);
  bool failure_came_first =
      fault_has_failed_peer(context) && (first_dead < 0 || shared->fault->deaths_are_secondary);
  if (peer == ECCL_ANY_SOURCE || (failure_came_first && !has_lost_data))
    return fault_pending_error(context);

  int blamed = fault_knows_of_death(context) && !has_lost_data ? first_dead : peer;
  struct error error;
  char call[CALL_TEXT_SIZE];
  char who[PEER_TEXT_SIZE];
  fault_describe_peer(shared, blamed, &error);
  error_describe(&error, ecclRemoteError, "%s: %s", history_request_text(request, call),
                 error.text);
  if (blamed != peer && fault_is_listed(shared, peer))
    error_describe(&error, ecclRemoteError, "%s; %s is gone too", error.text,
                   comm_shared_peer_text(shared, peer, who));
  return error;
}

void absent_peer_fail(struct request *request, int peer) {
  struct error error = error_of(request, peer);
  if (may_have_lost_data(request, peer))
    fault_raise(request->context, &error);
  else if (request_waiting(request) == WAITING_POLL)
    fault_raise_on_request(request, &error);
  else
    fault_raise_sparing_peers(request->context, &error);
}

void absent_peer_note(const struct request *request, int peer) {
  if (fault_known_error(request->context)->result)
    return;
  struct error error = error_of(request, peer);
  fault_note_pending(request->context, &error, LOG_INFO);
}
