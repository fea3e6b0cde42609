#include "fault/history.h"

#include "core/context.h"

#include <stdio.h>

void history_record_message(struct comm_shared *shared, const struct p2p_args *args) {
  shared->messages.records[shared->messages.count++ % CALLS_SHOWN] =
      (struct message_record){*args, shared->parent.executor.sequence};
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
  return p2p_text(&request->message.args, text, CALL_TEXT_SIZE);
}

/* Walks from the latest call backwards. */
struct cursor {
  const struct comm_context *context;
  uint32_t sequence;
  uint64_t messages;
};

static struct cursor latest(const struct comm_context *context) {
  return (struct cursor){context, context->executor.sequence,
                         context->is_pair ? 0 : context->shared->messages.count};
}

static bool step_back(struct cursor *cursor, char text[CALL_TEXT_SIZE]) {
  const struct message_history *messages = &cursor->context->shared->messages;
  const struct message_record *record = &messages->records[(cursor->messages - 1) % CALLS_SHOWN];
  if (cursor->messages && record->collectives_before == cursor->sequence) {
    cursor->messages--;
    return p2p_text(&record->args, text, CALL_TEXT_SIZE);
  }
  const struct signature *call =
      cursor->sequence ? executor_call_at(&cursor->context->executor, cursor->sequence--) : NULL;
  return call && collective_text(call, text);
}

void history_last_call(const struct comm_context *context, char text[CALL_TEXT_SIZE]) {
  struct cursor cursor = latest(context);
  struct cursor parents = latest(&context->shared->parent);
  if (!step_back(&cursor, text) && !step_back(&parents, text))
    snprintf(text, CALL_TEXT_SIZE, "the making of the communicator");
}

static bool needed(const struct signature *call, int rank, int peer) {
  if (call->collective == COLLECTIVE_BROADCAST || call->collective == COLLECTIVE_SCATTER)
    return call->root == peer;
  if (call->collective == COLLECTIVE_REDUCE || call->collective == COLLECTIVE_GATHER)
    return call->root == rank;
  return call->collective != COLLECTIVE_REJECTED;
}

void history_last_known(const struct comm_context *context, int peer, char text[CALL_TEXT_SIZE]) {
  const struct executor *executor = &context->executor;
  uint32_t sequence = executor_first_incomplete(executor) - 1;
  snprintf(text, CALL_TEXT_SIZE, "the making of the communicator");
  for (const struct signature *call; sequence && (call = executor_call_at(executor, sequence));
       sequence--) {
    if (needed(call, context->rank, context_rank_of(context, peer))) {
      collective_text(call, text);
      return;
    }
  }
}

void history_log(const struct comm_context *context, enum log_level level) {
  struct cursor cursor = latest(context);
  char texts[CALLS_SHOWN][CALL_TEXT_SIZE];
  int count = 0;
  while (count < CALLS_SHOWN && step_back(&cursor, texts[count]))
    count++;
  while (count--)
    LOG(level, "rank %d: recent call: %s", context->shared->parent.rank, texts[count]);
}
