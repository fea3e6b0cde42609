#include "fault/fault.h"

#include "base/lock.h"
#include "core/order.h"
#include "fault/state.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ---- Stored errors, which begin with the communicator's name ---- */

static void store(struct comm_context *context, const struct error *error, struct error *stored) {
  char prefix[COMM_NAME_SIZE + 32] = "";
  if (*context->shared->name)
    snprintf(prefix, sizeof prefix, "communicator \"%s\": ", context->shared->name);
  error_describe(stored, error->result, "%s%s", prefix, error->text);
  context->fault->prefix_length = strlen(prefix);
}

static struct error without_name(const struct comm_context *context, const struct error *stored) {
  struct error error;
  error_describe(&error, stored->result, "%s", stored->text + context->fault->prefix_length);
  return error;
}

static void log_error(const struct comm_context *context, enum log_level level,
                      const struct error *error) {
  LOG(level, "rank %d: %s", context->shared->parent.rank, error->text);
}

const struct error *fault_known_error(const struct comm_context *context) {
  return context->error.result ? &context->error : &context->fault->pending_error;
}

struct error fault_pending_error(const struct comm_context *context) {
  return without_name(context, &context->fault->pending_error);
}

bool fault_has_failed_peer(const struct comm_context *context) {
  return context->fault->has_failed_peer;
}

bool fault_has_failed_rank(const struct comm_context *context) {
  return context->error.result || context->fault->has_failed_peer || fault_knows_of_death(context);
}

const struct error *fault_revocation(const struct comm_shared *shared) {
  return &shared->fault->revocation;
}

/* ---- Control messages ---- */

struct control_message fault_message(const struct comm_context *context, enum control_kind kind,
                                     const struct error *error, uint32_t sequence) {
  struct control_message message = control_message(kind, context->is_pair);
  message.failure.first_dead = context->shared->fault->first_dead;
  message.failure.first_is_lost =
      message.failure.first_dead >= 0 && fault_is_lost(context->shared, message.failure.first_dead);
  message.failure.sequence = sequence;
  error_describe(&message.failure.error, error->result, "%s", error->text);
  return message;
}

struct control_message fault_message_of_failed(const struct comm_context *context,
                                               enum control_kind kind) {
  const struct context_fault *fault = context->fault;
  struct error error = without_name(context, &context->error);
  error.result = fault->result_for_peers;
  struct control_message message = fault_message(context, kind, &error, fault->failed_collective);
  message.failure.spares_peers = fault->spares_peers;
  return message;
}

static void flood_error(const struct comm_context *context) {
  struct control_message message = fault_message_of_failed(context, CONTROL_FAILED);
  control_flood(context, &message);
}

void fault_withdraw(const struct request *request, uint32_t message_id) {
  const struct comm_context *context = request->context;
  struct control_message message;
  if (request->own_error) {
    struct error error = without_name(context, request->own_error);
    message = fault_message(context, CONTROL_WITHDRAWN, &error, 0);
    message.failure.spares_peers = true;
  } else {
    message = fault_message_of_failed(context, CONTROL_WITHDRAWN);
  }
  message.failure.is_from_sender = request->kind == REQUEST_SEND;
  message.failure.message_id = message_id;
  control_send(context->shared, request->peer, &message);
}

/* ---- Failing one context ---- */

/* Returns false if that collective was already known to fail. */
static bool note_failed_collective(struct context_fault *fault, uint32_t sequence) {
  if (fault->has_failed_collective && order_compare(sequence, fault->failed_collective) >= 0)
    return false;
  fault->has_failed_collective = true;
  fault->failed_collective = sequence;
  return true;
}

/* Fails the context on this rank. Returns false if it had already failed. */
static bool set_error(struct comm_context *context, const struct error *error,
                      ecclResult_t result_for_peers) {
  library_widen();
  if (context->error.result)
    return false;
  assert(error->result != ecclSuccess);
  store(context, error, &context->error);
  context->fault->result_for_peers = result_for_peers;
  note_failed_collective(context->fault, order_first_unfinished(context));
  context->shared->hooks->end_failed_requests(context);
  return true;
}

static void log_failure(const struct comm_context *context, enum log_level level) {
  log_error(context, level, &context->error);
  if (log_enabled(level))
    history_log(context, level);
}

/* If the context already has an error that spared the peers, that error now fails them too. */
static void fail_on_all_ranks(struct comm_context *context, const struct error *error,
                              ecclResult_t result_for_peers, enum log_level level) {
  if (set_error(context, error, result_for_peers))
    log_failure(context, level);
  else if (!context->fault->spares_peers)
    return;
  context->fault->spares_peers = false;
  flood_error(context);
}

void fault_raise(struct comm_context *context, const struct error *error) {
  fail_on_all_ranks(context, error, error->result, LOG_ERROR);
}

static struct error own_fault(const struct comm_shared *shared, const struct error *cause) {
  struct error error;
  error_describe(&error, cause->result, "rank %d failed: %s", shared->parent.rank, cause->text);
  return error;
}

void fault_raise_own(struct comm_context *context, const struct error *cause) {
  struct error error = own_fault(context->shared, cause);
  fail_on_all_ranks(context, &error, ecclRemoteError, LOG_ERROR);
}

static struct error own_action(const struct comm_shared *shared, const char *action) {
  struct error error;
  error_describe(&error, ecclInvalidUsage, "rank %d %s", shared->parent.rank, action);
  return error;
}

/* A program that revokes or aborts after a peer has failed is only reacting to that. The other
 * ranks should be told of the failure, and not of the reaction. */
static struct error root_cause(const struct comm_context *context, const struct error *reaction) {
  const struct fault *fault = context->shared->fault;
  struct error cause = *reaction;
  if (fault_knows_of_death(context))
    fault_describe_peer(context->shared, fault->first_dead, &cause);
  else if (context->fault->has_failed_peer && !context->error.result)
    cause = fault_pending_error(context);
  return cause;
}

void fault_cancel(struct comm_context *context, const char *action) {
  struct error error = own_action(context->shared, action);
  error = root_cause(context, &error);
  fail_on_all_ranks(context, &error, ecclRemoteError, LOG_INFO);
}

/* ---- Failing a communicator with all its pairs ---- */

/* Returns false if that had already happened. */
static bool revoke_here(struct comm_shared *shared, const struct error *error) {
  library_widen();
  if (fault_revocation(shared)->result)
    return false;
  shared->fault->revocation = *error;
  bool may_be_reaction = error->result == ecclInvalidUsage || error->result == ecclRemoteError;
  struct error cause = may_be_reaction ? root_cause(&shared->parent, error) : *error;
  set_error(&shared->parent, &cause, ecclRemoteError);
  for (int peer = 0; peer < shared->parent.size; peer++)
    if (shared->pairs[peer])
      set_error(shared->pairs[peer], error, ecclRemoteError);
  return true;
}

static void revoke_on_all_ranks(struct comm_shared *shared, const struct error *error,
                                enum log_level level) {
  if (!revoke_here(shared, error))
    return;
  shared->parent.fault->spares_peers = false;
  log_error(&shared->parent, level, error);
  struct control_message message = control_message(CONTROL_REVOKED, false);
  error_describe(&message.failure.error, ecclRemoteError, "%s", error->text);
  message.failure.first_dead = -1;
  control_flood(&shared->parent, &message);
}

void fault_revoke(struct comm_context *context, const char *action) {
  struct error error = own_action(context->shared, action);
  if (context->is_pair)
    fault_cancel(context, action);
  else
    revoke_on_all_ranks(context->shared, &error, LOG_INFO);
}

void fault_break(struct comm_shared *shared, const struct error *cause) {
  struct error error = own_fault(shared, cause);
  revoke_on_all_ranks(shared, &error, LOG_ERROR);
}

bool fault_was_cancelled_here(const struct comm_context *context) {
  return context->error.result == ecclInvalidUsage &&
         context->fault->result_for_peers != ecclInvalidUsage;
}

void fault_no_memory(struct comm_context *context) {
  struct error error;
  (void)error_no_memory(&error);
  fault_break(context->shared, &error);
}

void fault_abort(struct comm_shared *shared) {
  struct error error = own_action(shared, "aborted the communicator");
  shared->parent.fault->spares_peers |= !shared->parent.error.result;
  revoke_here(shared, &error);
}

/* ---- Errors that spare the peers ---- */

void fault_raise_sparing_peers(struct comm_context *context, const struct error *error) {
  if (!set_error(context, error, ecclRemoteError))
    return;
  log_failure(context, LOG_ERROR);
  context->fault->spares_peers = !context->is_pair;
  /* A rank that is destroying the communicator is about to leave, which is not a failure. */
  if (!context->shared->closing)
    flood_error(context);
}

void fault_raise_on_request(struct request *request, const struct error *error) {
  struct comm_context *context = request->context;
  if (!(request->own_error = malloc(sizeof *request->own_error))) {
    fault_no_memory(context);
    return;
  }
  store(context, error, request->own_error);
  log_error(context, LOG_ERROR, request->own_error);
  context->shared->hooks->end_failed_requests(context);
}

void fault_note_pending(struct comm_context *context, const struct error *error,
                        enum log_level level) {
  if (fault_known_error(context)->result)
    return;
  store(context, error, &context->fault->pending_error);
  log_error(context, level, &context->fault->pending_error);
}

void fault_note_failed_peer(struct comm_context *context, const struct error *error) {
  struct context_fault *fault = context->fault;
  if (fault->has_failed_peer)
    return;
  fault->has_failed_peer = true;
  fault->next_probe = 0;
  /* This replaces the pending error about a message whose peer has merely left. */
  fault->pending_error.result = ecclSuccess;
  fault_note_pending(context, error, LOG_WARN);
}

/* ---- Errors from peers ---- */

void fault_on_peer_error(struct comm_context *context, const struct control_message *message) {
  const struct error *error = &message->failure.error;
  if (message->kind == CONTROL_REVOKED) {
    revoke_on_all_ranks(context->shared, error, LOG_INFO);
  } else if (message->kind == CONTROL_FAILED && !message->failure.spares_peers) {
    fault_raise(context, error);
  } else {
    uint32_t sequence = message->failure.sequence;
    fault_note_failed_peer(context, error);
    struct control_message pending = fault_message(context, CONTROL_PENDING, error, sequence);
    if (note_failed_collective(context->fault, sequence))
      control_flood(context, &pending);
  }
}
