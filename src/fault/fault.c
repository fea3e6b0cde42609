#include "fault/control.h"
#include "p2p/unmatched.h"

#include <stdio.h>
#include <stdlib.h>

/* ---- A context's errors ---- */

/* Puts the communicator's name in front of the text. */
static void store(struct comm_context *context, const struct error *error, struct error *place) {
  char prefix[CONTEXT_NAME_SIZE + 32] = "";
  if (*context->shared->name)
    snprintf(prefix, sizeof prefix, "communicator \"%s\": ", context->shared->name);
  error_describe(place, error->result, "%s%s", prefix, error->text);
  context->error_prefix_length = strlen(prefix);
}

static struct error without_name(const struct comm_context *context, const struct error *stored) {
  struct error error;
  error_describe(&error, stored->result, "%s", stored->text + context->error_prefix_length);
  return error;
}

static struct control_message control_with(const struct comm_context *context,
                                           enum control_kind kind, const struct error *error,
                                           uint32_t collective) {
  struct control_message control = control_of_kind(kind, context->is_pair);
  control.first_dead = context->shared->detector.first_dead;
  control.collective = collective;
  error_describe(&control.error, error->result, "%s", error->text);
  return control;
}

static struct control_message control_of(const struct comm_context *context,
                                         enum control_kind kind) {
  struct error error = without_name(context, &context->error);
  error.result = context->peers_result;
  struct control_message control = control_with(context, kind, &error, context->failed_collective);
  control.spares_peers = context->spares_peers;
  return control;
}

/* False if that was known. */
static bool note_failed_collective(struct comm_context *context, uint32_t sequence) {
  if (context->has_failed_collective && (int32_t)(sequence - context->failed_collective) >= 0)
    return false;
  context->has_failed_collective = true;
  context->failed_collective = sequence;
  return true;
}

/* False if the context had already failed. */
static bool record(struct comm_context *context, const struct error *error,
                   ecclResult_t peers_result) {
  if (context->error.result)
    return false;
  store(context, error, &context->error);
  context->peers_result = peers_result;
  note_failed_collective(context, executor_first_incomplete(&context->executor));
  task_schedule(&context->executor.task);
  p2p_sweep(&context->shared->p2p);
  return true;
}

static void log_failure(const struct comm_context *context, enum log_level level) {
  LOG(level, "rank %d: %s", context->shared->parent.rank, context->error.text);
  if (log_enabled(level))
    history_log(context, level);
}

static void fail(struct comm_context *context, const struct error *error, ecclResult_t peers_result,
                 enum log_level level) {
  if (record(context, error, peers_result))
    log_failure(context, level);
  else if (!context->spares_peers)
    return;
  context->spares_peers = false;
  struct control_message control = control_of(context, CONTROL_FAILED);
  control_spread(context, &control);
}

void fault_raise(struct comm_context *context, const struct error *error) {
  fail(context, error, error->result, LOG_ERROR);
}

void fault_raise_sparing_peers(struct comm_context *context, const struct error *error) {
  if (!record(context, error, ecclRemoteError))
    return;
  log_failure(context, LOG_ERROR);
  context->spares_peers = !context->is_pair;
  /* A rank that is being destroyed is about to have left, which is no failure to its peers. */
  struct control_message control = control_of(context, CONTROL_FAILED);
  if (!context->shared->closing)
    control_spread(context, &control);
}

void fault_note_pending(struct comm_context *context, const struct error *error,
                        enum log_level level) {
  if (context_known_error(context)->result)
    return;
  store(context, error, &context->pending_error);
  LOG(level, "rank %d: %s", context->shared->parent.rank, context->pending_error.text);
}

void fault_note_failed_peer(struct comm_context *context, const struct error *error) {
  if (context->has_failed_peer)
    return;
  context->has_failed_peer = true;
  context->executor.next_probe = 0;
  /* It matters more than a message that a rank has left behind. */
  context->pending_error.result = ecclSuccess;
  fault_note_pending(context, error, LOG_WARN);
}

struct error fault_pending_error(const struct comm_context *context) {
  return without_name(context, &context->pending_error);
}

void fault_raise_alone(struct request *request, const struct error *error) {
  struct comm_context *context = request->context;
  if (!(request->own_error = malloc(sizeof *request->own_error))) {
    fault_no_memory(context);
    return;
  }
  store(context, error, request->own_error);
  LOG(LOG_ERROR, "rank %d: %s", context->shared->parent.rank, request->own_error->text);
  p2p_sweep(&context->shared->p2p);
}

/* What a rank does about a peer's failure is no news of its own, so the failure is what it reports.
 */
static struct error cause_of(const struct comm_context *context, const struct error *deed) {
  struct error cause = *deed;
  if (!context->is_pair && context->shared->detector.first_dead >= 0)
    detector_describe_death(context->shared, &cause);
  else if (context->has_failed_peer && !context->error.result)
    cause = fault_pending_error(context);
  return cause;
}

static struct error own_fault(const struct comm_shared *shared, const struct error *cause) {
  struct error error;
  error_describe(&error, cause->result, "rank %d failed: %s", shared->parent.rank, cause->text);
  return error;
}

void fault_raise_own(struct comm_context *context, const struct error *cause) {
  struct error error = own_fault(context->shared, cause);
  fail(context, &error, ecclRemoteError, LOG_ERROR);
}

/* False if the family had already ended. */
static bool fail_all_contexts(struct comm_shared *shared, const struct error *error) {
  if (shared->ending.result)
    return false;
  shared->ending = *error;
  bool is_deed = error->result == ecclInvalidUsage || error->result == ecclRemoteError;
  struct error cause = is_deed ? cause_of(&shared->parent, error) : *error;
  record(&shared->parent, &cause, ecclRemoteError);
  for (int peer = 0; peer < shared->parent.size; peer++)
    if (shared->pairs[peer])
      record(shared->pairs[peer], error, ecclRemoteError);
  return true;
}

static void end_everywhere(struct comm_shared *shared, const struct error *error,
                           enum log_level level) {
  if (!fail_all_contexts(shared, error))
    return;
  shared->parent.spares_peers = false;
  LOG(level, "rank %d: %s", shared->parent.rank, error->text);
  struct control_message control = control_of_kind(CONTROL_REVOKED, false);
  error_describe(&control.error, ecclRemoteError, "%s", error->text);
  control_spread(&shared->parent, &control);
}

static struct error deed_of(const struct comm_context *context, const char *deed) {
  struct error error;
  error_describe(&error, ecclInvalidUsage, "rank %d %s", context->shared->parent.rank, deed);
  return error;
}

void fault_cancel(struct comm_context *context, const char *deed) {
  struct error error = deed_of(context, deed);
  error = cause_of(context, &error);
  fail(context, &error, ecclRemoteError, LOG_INFO);
}

void fault_revoke(struct comm_context *context, const char *deed) {
  struct error error = deed_of(context, deed);
  if (context->is_pair)
    fault_cancel(context, deed);
  else
    end_everywhere(context->shared, &error, LOG_INFO);
}

void fault_abort(struct comm_shared *shared) {
  struct error error = deed_of(&shared->parent, "aborted the communicator");
  shared->parent.spares_peers |= !shared->parent.error.result;
  fail_all_contexts(shared, &error);
}

void fault_break(struct comm_shared *shared, const struct error *cause) {
  struct error error = own_fault(shared, cause);
  end_everywhere(shared, &error, LOG_ERROR);
}

void fault_no_memory(struct comm_context *context) {
  struct error error;
  (void)error_no_memory(&error);
  fault_break(context->shared, &error);
}

void fault_withdraw(const struct request *request, int peer) {
  struct control_message control = control_of(request->context, CONTROL_WITHDRAWN);
  if (request->own_error) {
    struct error error = without_name(request->context, request->own_error);
    control = control_with(request->context, CONTROL_WITHDRAWN, &error, 0);
    control.spares_peers = true;
  }
  control.by_sender = request->kind == REQUEST_SEND;
  control.message_id = request->message.id;
  control_send(request->context->shared, peer, &control);
}

/* ---- What peers say ---- */

static void hear_of_failed_collective(struct comm_context *context, const struct error *error,
                                      uint32_t sequence) {
  fault_note_failed_peer(context, error);
  struct control_message control = control_with(context, CONTROL_PENDING, error, sequence);
  if (note_failed_collective(context, sequence))
    control_spread(context, &control);
}

void fault_on_error(struct comm_context *context, int peer, struct control_message *control) {
  struct comm_shared *shared = context->shared;
  struct error *error = &control->error;
  error->text[sizeof error->text - 1] = '\0';
  if (error->result != ecclInvalidUsage && error->result != ecclTimeout)
    error->result = ecclRemoteError;
  if (control->kind == CONTROL_REVOKED) {
    end_everywhere(shared, error, LOG_INFO);
    return;
  }
  if (comm_shared_is_peer(shared, control->first_dead))
    fault_declare_dead(shared, control->first_dead);
  if (control->kind == CONTROL_WITHDRAWN) {
    struct comm_context *user =
        p2p_withdrawn(&shared->p2p, peer, control->message_id, control->by_sender);
    if (user)
      (control->spares_peers ? fault_raise_sparing_peers : fault_raise)(user, error);
  } else if (control->kind == CONTROL_FAILED && !control->spares_peers) {
    fault_raise(context, error);
  } else {
    hear_of_failed_collective(context, error, control->collective);
    if (control->kind == CONTROL_FAILED)
      unmatched_note_failed_peer(&shared->p2p, peer);
  }
}

/* No rank can finish a collective without a root before all have begun it. */
static bool needs_all_ranks(const struct signature *call) {
  return call->collective >= COLLECTIVES || !collective_traits[call->collective].has_root;
}

/* Tells a peer that waits in a collective which this rank has not made, if it waits in vain. */
static void check_call_to_come(struct comm_context *context, int peer,
                               const struct signature *call) {
  struct comm_shared *shared = context->shared;
  struct error error;
  if (!context->is_pair && shared->detector.first_dead >= 0 &&
      (shared->finalized || needs_all_ranks(call)))
    detector_describe_death(shared, &error);
  else if (shared->finalized)
    detector_describe_finalized(shared, shared->parent.rank, &error);
  else
    return;
  struct control_message control = control_with(context, CONTROL_PENDING, &error, call->sequence);
  control_send(shared, peer, &control);
}

void fault_on_probe(struct comm_context *context, int peer, const struct control_message *control) {
  if (context->error.result) {
    struct control_message failure = control_of(context, CONTROL_FAILED);
    detector_tell_deaths(context->shared, peer);
    /* A peer that is left to find this rank gone is not failed by that alone. */
    if (!context->spares_peers || !context->shared->closing)
      control_send(context->shared, peer, &failure);
    return;
  }
  const struct signature *call = &control->probe.call;
  if (!control->probe.has_call && context->shared->finalized)
    unmatched_decline(&context->shared->p2p, peer);
  else if (control->probe.has_call && (int32_t)(call->sequence - context->executor.sequence) > 0)
    check_call_to_come(context, peer, call);
  else if (control->probe.has_call)
    mismatch_check_probe(context, peer, call);
  watchdog_on_probe(context, peer);
}
