#include "fault/history.h"

#include "core/order.h"
#include "core/progress.h"
#include "fault/state.h"

#include <stdio.h>

#define NO_CALL_YET "the creation of the communicator"

void history_record_message(struct comm_shared *shared, const struct p2p_args *args) {
  struct fault *fault = shared->fault;
  fault->recent_messages[fault->message_count++ % HISTORY_LENGTH] =
      (struct recent_message){*args, shared->parent.sequence};
}

static const char *number_or_any(int value, char text[16]) {
  snprintf(text, 16, "%d", value);
  if (value == ECCL_NO_PEER)
    return "none";
  return value < 0 ? "any" : text;
}

const char *history_message_text(const struct p2p_args *args, char text[CALL_TEXT_SIZE]) {
  char peer[16];
  char tag[16];
  if (args->probe)
    snprintf(text, CALL_TEXT_SIZE, "probe(peer=%s, tag=%s)", number_or_any(args->peer, peer),
             number_or_any(args->tag, tag));
  else
    snprintf(text, CALL_TEXT_SIZE, "%s(%s=%zu, %s, peer=%s, tag=%s)", args->sends ? "send" : "recv",
             args->sends || args->exact ? "count" : "capacity", args->count, type_name(args->type),
             number_or_any(args->peer, peer), number_or_any(args->tag, tag));
  return text;
}

static const char *collective_text(const struct signature *signature, char text[CALL_TEXT_SIZE]) {
  char call[SIGNATURE_TEXT_SIZE];
  snprintf(text, CALL_TEXT_SIZE, "collective %u, %s", signature->sequence,
           signature_text(signature, call));
  return text;
}

const char *history_request_text(const struct request *request, char text[CALL_TEXT_SIZE]) {
  if (request->kind == REQUEST_COLLECTIVE)
    return collective_text(&request->call.signature, text);
  return history_message_text(&request->args, text);
}

/* ---- Streams ---- */

/* The first of the requests that is on the stream, and is started or not as asked; or NULL. */
static const struct request *first_on(const struct list *requests, const void *stream,
                                      bool is_started) {
  LIST_FOR_EACH(struct request, request, requests, link) {
    if (request->stream == stream && request->started == is_started)
      return request;
  }
  return NULL;
}

/* Likewise in the whole process, since a stream may serve several communicators. */
static const struct request *find_on(const void *stream, bool is_started) {
  const struct request *found = NULL;
  LIST_FOR_EACH(struct comm_shared, shared, progress_comms(), link) {
    if (!stream || (found = first_on(&shared->messages, stream, is_started)) ||
        (found = first_on(&shared->parent.collectives, stream, is_started)))
      break;
  }
  return found;
}

const struct request *history_queued_behind(const struct request *request) {
  return find_on(request->stream, false);
}

/* A peer may be waiting for the last message, and should not take it for one that is under way. */
static void say_if_queued(const struct comm_shared *shared, char text[CALL_TEXT_SIZE]) {
  if (list_empty(&shared->messages))
    return;
  const struct request *last = CONTAINER_OF(shared->messages.previous, struct request, link);
  char own[CALL_TEXT_SIZE];
  const struct request *ahead = last->started ? NULL : find_on(last->stream, true);
  if (!ahead || strcmp(history_request_text(last, own), text) != 0)
    return;
  size_t used = strlen(text);
  snprintf(text + used, CALL_TEXT_SIZE - used, ", which is queued on a stream behind %.90s",
           history_request_text(ahead, own));
}

/* ---- Recent calls ---- */

/* Walks backwards through the collectives and messages of a context, merged in order of issue. */
struct cursor {
  const struct comm_context *context;
  uint32_t sequence;
  uint64_t messages;
};

static struct cursor cursor_at_end(const struct comm_context *context) {
  return (struct cursor){context, context->sequence,
                         context->is_pair ? 0 : context->shared->fault->message_count};
}

/* Returns false if no earlier call is remembered. */
static bool step_back(struct cursor *cursor, char text[CALL_TEXT_SIZE]) {
  const struct fault *fault = cursor->context->shared->fault;
  const struct recent_message *message =
      &fault->recent_messages[(cursor->messages - 1) % HISTORY_LENGTH];
  if (cursor->messages && message->sequence == cursor->sequence) {
    cursor->messages--;
    return history_message_text(&message->args, text);
  }
  const struct signature *call =
      cursor->sequence ? order_call_at(cursor->context, cursor->sequence--) : NULL;
  return call && collective_text(call, text);
}

void history_last_call(const struct comm_context *context, char text[CALL_TEXT_SIZE]) {
  struct cursor own = cursor_at_end(context);
  struct cursor parent = cursor_at_end(&context->shared->parent);
  if (!step_back(&own, text) && !step_back(&parent, text))
    snprintf(text, CALL_TEXT_SIZE, NO_CALL_YET);
  say_if_queued(context->shared, text);
}

/* Whether `rank` cannot complete the call before `peer` has made it. */
static bool depends_on(const struct signature *call, int rank, int peer) {
  if (call->collective == COLLECTIVE_BROADCAST || call->collective == COLLECTIVE_SCATTER)
    return call->root == peer;
  if (call->collective == COLLECTIVE_REDUCE || call->collective == COLLECTIVE_GATHER)
    return call->root == rank;
  if (call->collective == COLLECTIVE_SCAN || call->collective == COLLECTIVE_EXSCAN)
    return peer < rank;
  return call->collective != COLLECTIVE_REJECTED;
}

void history_last_call_of(const struct comm_context *context, int peer, char text[CALL_TEXT_SIZE]) {
  uint32_t sequence = order_first_unfinished(context) - 1;
  for (const struct signature *call; sequence && (call = order_call_at(context, sequence));
       sequence--) {
    if (depends_on(call, context->rank, context_rank_of(context, peer))) {
      collective_text(call, text);
      return;
    }
  }
  snprintf(text, CALL_TEXT_SIZE, NO_CALL_YET);
}

void history_log(const struct comm_context *context, enum log_level level) {
  struct cursor cursor = cursor_at_end(context);
  char texts[HISTORY_LENGTH][CALL_TEXT_SIZE];
  int count = 0;
  while (count < HISTORY_LENGTH && step_back(&cursor, texts[count]))
    count++;
  while (count--)
    LOG(level, "rank %d: recent call: %s", context->shared->parent.rank, texts[count]);
}
