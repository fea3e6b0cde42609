#include "engine/courier.h"

#include "engine/correspondent.h"
#include "engine/express.h"
#include "engine/progress.h"

static bool send_now(struct correspondent *to, struct channel *channel,
                     const struct message *message) {
  size_t bytes = message->count * type_size(message->type);
  /* With a low budget, the post office must look for refunds. */
  if (bytes > EAGER_MAX_BYTES || to->budget < EAGER_BUDGET / 2)
    return false;
  struct letter letter = {message->count, 0, message->tag, LETTER_EAGER, message->type};
  struct parcel parcel = letter_parcel(letter, message->buffer, bytes);
  if (!channel_send(channel, &parcel))
    return false;
  to->budget -= eager_cost(bytes);
  return true;
}

static bool is_plain_match(const struct message *message, const struct letter *letter) {
  return letter->kind == LETTER_EAGER && letter->type == message->type &&
         (message->tag == ECCL_ANY_TAG || message->tag == letter->tag) &&
         (message->exact ? letter->count == message->count : letter->count <= message->count);
}

static bool receive_now(struct context *context, struct correspondent *from,
                        struct channel *channel, const struct message *message) {
  struct frame frame;
  struct letter letter;
  /* An envelope may be an earlier match. */
  if (!list_empty(&context->family->post.envelopes))
    return false;
  for (;; channel->transport->release(channel)) {
    if (!express_await(channel, &frame))
      return false;
    letter = letter_of(&frame);
    if (letter.kind != LETTER_REFUND)
      break;
    from->budget += letter.count;
  }
  if (!is_plain_match(message, &letter) || frame.bytes != letter.count * type_size(message->type))
    return false;
  channel->transport->copy_out(channel, message->buffer);
  channel->transport->release(channel);
  from->owed += eager_cost(frame.bytes);
  correspondent_refund(from, channel);
  if (message->status)
    *message->status = (ecclStatus_t){
        .source = context_own_rank(context, from->rank), .tag = letter.tag, .count = letter.count};
  return true;
}

bool courier_carry(struct context *context, struct request *request) {
  struct family *family = context->family;
  const struct message *message = &request->message;
  if (!express_is_open(context) || !family->mailbox.has_spinning_peers || family->trace ||
      family->post.task.running || message->peer == ECCL_ANY_SOURCE)
    return false;
  struct correspondent *with = family->post.by_rank[message->peer];
  struct channel *channel = family->mailbox.peers[message->peer].channels[LANE_MESSAGE];
  if (!with || !channel)
    return false;
  task_enter(&family->post.task);
  bool is_done = request->kind == REQUEST_SEND ? send_now(with, channel, message)
                                               : receive_now(context, with, channel, message);
  task_leave(&family->post.task);
  request->context = context;
  if (is_done)
    history_record_message(request);
  /* Work may have come while the lock was released for a copy. */
  if (family->pending || !list_empty(&family->post.task.link))
    progress_hand_over();
  return is_done;
}
