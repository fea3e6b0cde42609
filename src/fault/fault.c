#include "fault/control.h"
#include "p2p/unmatched.h"

#include <stdio.h>
#include <stdlib.h>

/* ---- A context's errors ---- */

/* Puts the communicator's name in front of the text. */
static void store(struct context *context, const struct error *error, struct error *place) {
  char prefix[CONTEXT_NAME_SIZE + 32] = "";
  if (*context->family->name)
    snprintf(prefix, sizeof prefix, "communicator \"%s\": ", context->family->name);
  error_describe(place, error->result, "%s%s", prefix, error->text);
  context->error_prefix_length = strlen(prefix);
}

static struct error without_name(const struct context *context, const struct error *stored) {
  struct error error;
  error_describe(&error, stored->result, "%s", stored->text + context->error_prefix_length);
  return error;
}

static struct notice notice_with(const struct context *context, enum notice_kind kind,
                                 const struct error *error, uint32_t collective) {
  struct notice notice = notice_of_kind(kind, context->is_pair);
  notice.first_dead = context->family->departures.first_dead;
  notice.collective = collective;
  error_describe(&notice.error, error->result, "%s", error->text);
  return notice;
}

static struct notice notice_of(const struct context *context, enum notice_kind kind) {
  struct error error = without_name(context, &context->error);
  error.result = context->peers_result;
  struct notice notice = notice_with(context, kind, &error, context->failed_collective);
  notice.spares_peers = context->spares_peers;
  return notice;
}

/* False if that was known. */
static bool note_failed_collective(struct context *context, uint32_t sequence) {
  if (context->has_failed_collective && (int32_t)(sequence - context->failed_collective) >= 0)
    return false;
  context->has_failed_collective = true;
  context->failed_collective = sequence;
  return true;
}

/* False if the context had already failed. */
static bool record(struct context *context, const struct error *error, ecclResult_t peers_result) {
  if (context->error.result)
    return false;
  store(context, error, &context->error);
  context->peers_result = peers_result;
  note_failed_collective(context, executor_first_incomplete(&context->executor));
  task_schedule(&context->executor.task);
  post_sweep(&context->family->post);
  return true;
}

static void log_failure(const struct context *context, enum log_level level) {
  LOG(level, "rank %d: %s", context->family->parent.rank, context->error.text);
  if (log_enabled(level))
    history_log(context, level);
}

static void fail(struct context *context, const struct error *error, ecclResult_t peers_result,
                 enum log_level level) {
  if (record(context, error, peers_result))
    log_failure(context, level);
  else if (!context->spares_peers)
    return;
  context->spares_peers = false;
  struct notice notice = notice_of(context, NOTICE_FAILED);
  notice_spread(context, &notice);
}

void failure_raise(struct context *context, const struct error *error) {
  fail(context, error, error->result, LOG_ERROR);
}

void failure_raise_sparing_peers(struct context *context, const struct error *error) {
  if (!record(context, error, ecclRemoteError))
    return;
  log_failure(context, LOG_ERROR);
  context->spares_peers = !context->is_pair;
  /* A rank that is being destroyed is about to have left, which is no failure to its peers. */
  struct notice notice = notice_of(context, NOTICE_FAILED);
  if (!context->family->closing)
    notice_spread(context, &notice);
}

void failure_note_pending(struct context *context, const struct error *error,
                          enum log_level level) {
  if (context_known_error(context)->result)
    return;
  store(context, error, &context->pending_error);
  LOG(level, "rank %d: %s", context->family->parent.rank, context->pending_error.text);
}

void failure_note_failed_peer(struct context *context, const struct error *error) {
  if (context->has_failed_peer)
    return;
  context->has_failed_peer = true;
  context->executor.next_probe = 0;
  /* It matters more than a message that a rank has left behind. */
  context->pending_error.result = ecclSuccess;
  failure_note_pending(context, error, LOG_WARN);
}

struct error failure_pending_error(const struct context *context) {
  return without_name(context, &context->pending_error);
}

void failure_raise_alone(struct request *request, const struct error *error) {
  struct context *context = request->context;
  if (!(request->own_error = malloc(sizeof *request->own_error))) {
    failure_no_memory(context);
    return;
  }
  store(context, error, request->own_error);
  LOG(LOG_ERROR, "rank %d: %s", context->family->parent.rank, request->own_error->text);
  post_sweep(&context->family->post);
}

/* What a rank does about a peer's failure is no news of its own, so the failure is what it reports.
 */
static struct error cause_of(const struct context *context, const struct error *deed) {
  struct error cause = *deed;
  if (!context->is_pair && context->family->departures.first_dead >= 0)
    departure_describe_death(context->family, &cause);
  else if (context->has_failed_peer && !context->error.result)
    cause = failure_pending_error(context);
  return cause;
}

static struct error own_fault(const struct family *family, const struct error *cause) {
  struct error error;
  error_describe(&error, cause->result, "rank %d failed: %s", family->parent.rank, cause->text);
  return error;
}

void failure_raise_own(struct context *context, const struct error *cause) {
  struct error error = own_fault(context->family, cause);
  fail(context, &error, ecclRemoteError, LOG_ERROR);
}

/* False if the family had already ended. */
static bool end_family(struct family *family, const struct error *error) {
  if (family->ending.result)
    return false;
  family->ending = *error;
  bool is_deed = error->result == ecclInvalidUsage || error->result == ecclRemoteError;
  struct error cause = is_deed ? cause_of(&family->parent, error) : *error;
  record(&family->parent, &cause, ecclRemoteError);
  for (int peer = 0; peer < family->parent.size; peer++)
    if (family->pairs[peer])
      record(family->pairs[peer], error, ecclRemoteError);
  return true;
}

static void end_everywhere(struct family *family, const struct error *error, enum log_level level) {
  if (!end_family(family, error))
    return;
  family->parent.spares_peers = false;
  LOG(level, "rank %d: %s", family->parent.rank, error->text);
  struct notice notice = notice_of_kind(NOTICE_REVOKED, false);
  error_describe(&notice.error, ecclRemoteError, "%s", error->text);
  notice_spread(&family->parent, &notice);
}

static struct error deed_of(const struct context *context, const char *deed) {
  struct error error;
  error_describe(&error, ecclInvalidUsage, "rank %d %s", context->family->parent.rank, deed);
  return error;
}

void failure_cancel(struct context *context, const char *deed) {
  struct error error = deed_of(context, deed);
  error = cause_of(context, &error);
  fail(context, &error, ecclRemoteError, LOG_INFO);
}

void failure_revoke(struct context *context, const char *deed) {
  struct error error = deed_of(context, deed);
  if (context->is_pair)
    failure_cancel(context, deed);
  else
    end_everywhere(context->family, &error, LOG_INFO);
}

void failure_abort(struct family *family) {
  struct error error = deed_of(&family->parent, "aborted the communicator");
  family->parent.spares_peers |= !family->parent.error.result;
  end_family(family, &error);
}

void failure_break(struct family *family, const struct error *cause) {
  struct error error = own_fault(family, cause);
  end_everywhere(family, &error, LOG_ERROR);
}

void failure_no_memory(struct context *context) {
  struct error error;
  (void)error_no_memory(&error);
  failure_break(context->family, &error);
}

void failure_withdraw(const struct request *request, int peer) {
  struct notice notice = notice_of(request->context, NOTICE_WITHDRAWN);
  if (request->own_error) {
    struct error error = without_name(request->context, request->own_error);
    notice = notice_with(request->context, NOTICE_WITHDRAWN, &error, 0);
    notice.spares_peers = true;
  }
  notice.by_sender = request->kind == REQUEST_SEND;
  notice.message_id = request->message.id;
  notice_send(request->context->family, peer, &notice);
}

/* ---- What peers say ---- */

static void hear_of_failed_collective(struct context *context, const struct error *error,
                                      uint32_t sequence) {
  failure_note_failed_peer(context, error);
  struct notice notice = notice_with(context, NOTICE_PENDING, error, sequence);
  if (note_failed_collective(context, sequence))
    notice_spread(context, &notice);
}

void failure_on_error(struct context *context, int peer, struct notice *notice) {
  struct family *family = context->family;
  struct error *error = &notice->error;
  error->text[sizeof error->text - 1] = '\0';
  if (error->result != ecclInvalidUsage && error->result != ecclTimeout)
    error->result = ecclRemoteError;
  if (notice->kind == NOTICE_REVOKED) {
    end_everywhere(family, error, LOG_INFO);
    return;
  }
  if (family_is_peer(family, notice->first_dead))
    failure_declare_dead(family, notice->first_dead);
  if (notice->kind == NOTICE_WITHDRAWN) {
    struct context *user =
        post_withdrawn(&family->post, peer, notice->message_id, notice->by_sender);
    if (user)
      (notice->spares_peers ? failure_raise_sparing_peers : failure_raise)(user, error);
  } else if (notice->kind == NOTICE_FAILED && !notice->spares_peers) {
    failure_raise(context, error);
  } else {
    hear_of_failed_collective(context, error, notice->collective);
    if (notice->kind == NOTICE_FAILED)
      unmatched_note_failed_peer(&family->post, peer);
  }
}

/* No rank can finish a collective without a root before all have begun it. */
static bool needs_all_ranks(const struct signature *call) {
  return call->collective >= COLLECTIVES || !collective_traits[call->collective].has_root;
}

/* Tells a peer that waits in a collective which this rank has not made, if it waits in vain. */
static void check_call_to_come(struct context *context, int peer, const struct signature *call) {
  struct family *family = context->family;
  struct error error;
  if (!context->is_pair && family->departures.first_dead >= 0 &&
      (family->finalized || needs_all_ranks(call)))
    departure_describe_death(family, &error);
  else if (family->finalized)
    departure_describe_finalized(family, family->parent.rank, &error);
  else
    return;
  struct notice notice = notice_with(context, NOTICE_PENDING, &error, call->sequence);
  notice_send(family, peer, &notice);
}

void failure_on_probe(struct context *context, int peer, const struct notice *notice) {
  if (context->error.result) {
    struct notice failure = notice_of(context, NOTICE_FAILED);
    departure_tell_deaths(context->family, peer);
    /* A peer that is left to find this rank gone is not failed by that alone. */
    if (!context->spares_peers || !context->family->closing)
      notice_send(context->family, peer, &failure);
    return;
  }
  const struct signature *call = &notice->probe.call;
  if (!notice->probe.has_call && context->family->finalized)
    unmatched_decline(&context->family->post, peer);
  else if (notice->probe.has_call && (int32_t)(call->sequence - context->executor.sequence) > 0)
    check_call_to_come(context, peer, call);
  else if (notice->probe.has_call)
    mismatch_check_probe(context, peer, call);
  stall_on_probe(context, peer);
}
