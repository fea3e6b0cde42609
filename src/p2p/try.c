#include "p2p/try.h"

#include "core/progress.h"
#include "p2p/peer.h"
#include "schedule/cached_plan.h"

static bool send_now(struct correspondent *to, struct channel *channel, const struct mail *mail) {
  size_t bytes = mail->count * type_size(mail->type);
  if (bytes > EAGER_MAX_BYTES || budget_is_low(to))
    return false;
  struct letter letter = {mail->count, 0, mail->tag, LETTER_EAGER, mail->type};
  struct parcel parcel = letter_parcel(letter, mail->buffer, bytes);
  if (!channel_send(channel, &parcel))
    return false;
  to->budget -= eager_cost(bytes);
  return true;
}

static bool receive_now(struct context *context, struct correspondent *from,
                        struct channel *channel, const struct mail *mail) {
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
  if (letter.kind != LETTER_EAGER || !letter_has_tag_of(&letter, mail) ||
      !letter_fits(&letter, mail) || frame.bytes != letter.count * type_size(mail->type))
    return false;
  channel->transport->copy_out(channel, mail->buffer);
  channel->transport->release(channel);
  from->owed += eager_cost(frame.bytes);
  correspondent_refund(from, channel);
  if (mail->status)
    *mail->status = (ecclStatus_t){
        .source = context_rank_of(context, from->rank), .tag = letter.tag, .count = letter.count};
  return true;
}

bool courier_carry(struct context *context, const struct mail *mail) {
  struct family *family = context->family;
  if (!express_is_open(context) || !family->mailbox.has_spinning_peers || family->trace ||
      family->post.task.running || mail->peer == ECCL_ANY_SOURCE)
    return false;
  struct correspondent *with = family->post.by_rank[mail->peer];
  struct channel *channel = family->mailbox.peers[mail->peer].channels[LANE_MESSAGE];
  if (!with || !channel)
    return false;
  task_enter(&family->post.task);
  bool is_done =
      mail->sends ? send_now(with, channel, mail) : receive_now(context, with, channel, mail);
  task_leave(&family->post.task);
  if (is_done)
    history_record_message(family, mail);
  /* Work may have come while the lock was released for a copy. */
  if (family->pending || !list_empty(&family->post.task.link))
    progress_hand_over();
  return is_done;
}
