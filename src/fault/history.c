#include "fault/history.h"

#include "core/order.h"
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
  return value < 0 ? "any" : text;
}

const char *history_message_text(const struct p2p_args *args, char text[CALL_TEXT_SIZE]) {
  char peer[16];
  char tag[16];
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
}

/* Whether `rank` cannot complete the call before `peer` has made it. */
static bool depends_on(const struct signature *call, int rank, int peer) {
  if (call->collective == COLLECTIVE_BROADCAST || call->collective == COLLECTIVE_SCATTER)
    return call->root == peer;
  if (call->collective == COLLECTIVE_REDUCE || call->collective == COLLECTIVE_GATHER)
    return call->root == rank;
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
