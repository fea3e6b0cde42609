#include "engine/failure/notice.h"

#include <stdio.h>

static struct notice notice_of(const struct context *context, enum notice_kind kind) {
  struct notice notice = notice_of_kind(kind, context->is_pair);
  notice.first_dead = context->family->departures.first_dead;
  error_describe(&notice.error, context->peers_result, "%s",
                 context->error.text + context->error_prefix_length);
  return notice;
}

/* False if the context had already failed. */
static bool record(struct context *context, const struct error *error, ecclResult_t peers_result) {
  struct family *family = context->family;
  if (context->error.result)
    return false;
  char prefix[CONTEXT_NAME_SIZE + 32] = "";
  if (*family->name)
    snprintf(prefix, sizeof prefix, "communicator \"%s\": ", family->name);
  error_describe(&context->error, error->result, "%s%s", prefix, error->text);
  context->error_prefix_length = strlen(prefix);
  context->peers_result = peers_result;
  task_schedule(&context->executor.task);
  post_sweep(&family->post);
  return true;
}

static void fail(struct context *context, const struct error *error, ecclResult_t peers_result,
                 enum log_level level) {
  if (!record(context, error, peers_result))
    return;
  LOG(level, "rank %d: %s", context->family->parent.rank, context->error.text);
  if (log_enabled(level))
    history_log(context, level);
  struct notice notice = notice_of(context, NOTICE_FAILED);
  notice_spread(context, &notice);
}

void failure_raise(struct context *context, const struct error *error) {
  fail(context, error, error->result, LOG_ERROR);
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
  record(&family->parent, error, ecclRemoteError);
  for (int peer = 0; peer < family->parent.size; peer++)
    if (family->pairs[peer])
      record(family->pairs[peer], error, ecclRemoteError);
  return true;
}

static void end_everywhere(struct family *family, const struct error *error, enum log_level level) {
  if (!end_family(family, error))
    return;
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
  notice.by_sender = request->kind == REQUEST_SEND;
  notice.message_id = request->message.id;
  notice_send(request->context->family, peer, &notice);
}

/* ---- What peers say ---- */

void failure_on_error(struct context *context, int peer, struct notice *notice) {
  struct family *family = context->family;
  struct error *error = &notice->error;
  error->text[sizeof error->text - 1] = '\0';
  if (error->result != ecclInvalidUsage && error->result != ecclTimeout)
    error->result = ecclRemoteError;
  if (notice->kind == NOTICE_FAILED && family_is_peer(family, notice->first_dead))
    departure_note_death(family, notice->first_dead);
  if (notice->kind == NOTICE_FAILED)
    failure_raise(context, error);
  else if (notice->kind == NOTICE_REVOKED)
    end_everywhere(family, error, LOG_INFO);
  else
    post_withdrawn(&family->post, peer, notice->message_id, notice->by_sender, error);
}

void failure_on_probe(struct context *context, int peer, const struct notice *notice) {
  if (context->error.result) {
    struct notice failure = notice_of(context, NOTICE_FAILED);
    departure_tell_deaths(context->family, peer);
    notice_send(context->family, peer, &failure);
    return;
  }
  if (notice->probe.has_call)
    mismatch_check_probe(context, peer, &notice->probe.call);
  stall_on_probe(context, peer);
}
