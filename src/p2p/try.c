#include "p2p/try.h"

#include "core/progress.h"
#include "p2p/peer.h"
#include "schedule/cached_plan.h"

static bool send_now(struct p2p_peer *to, struct channel *channel, const struct p2p_args *args) {
  size_t bytes = args->count * type_size(args->type);
  if (bytes > EAGER_MAX_BYTES || budget_is_low(to))
    return false;
  struct p2p_header letter = {args->count, 0, args->tag, P2P_EAGER, args->type};
  struct send_request send = p2p_send_request(letter, args->buffer, bytes);
  if (!channel_send(channel, &send))
    return false;
  to->credits -= eager_cost(bytes);
  return true;
}

static bool receive_now(struct comm_context *context, struct p2p_peer *from,
                        struct channel *channel, const struct p2p_args *args) {
  struct frame frame;
  struct p2p_header letter;
  /* An envelope may be an earlier match. */
  if (!list_empty(&context->shared->p2p.unexpected))
    return false;
  for (;; channel_consume(channel)) {
    if (!express_await(channel, &frame))
      return false;
    letter = letter_of(&frame);
    if (letter.kind != P2P_CREDIT)
      break;
    from->credits += letter.count;
  }
  if (letter.kind != P2P_EAGER || !letter_has_tag_of(&letter, args) ||
      !letter_fits(&letter, args) || frame.bytes != letter.count * type_size(args->type))
    return false;
  channel_recv(channel, args->buffer, false, NULL);
  channel_consume(channel);
  from->credits_to_return += eager_cost(frame.bytes);
  p2p_peer_refund(from, channel);
  if (args->status)
    *args->status = (ecclStatus_t){
        .source = context_rank_of(context, from->rank), .tag = letter.tag, .count = letter.count};
  return true;
}

bool p2p_try(struct comm_context *context, const struct p2p_args *args) {
  struct comm_shared *shared = context->shared;
  if (!express_is_open(context) || !shared->table.has_spinning_peers || shared->trace ||
      shared->p2p.task.running || args->peer == ECCL_ANY_SOURCE)
    return false;
  struct p2p_peer *with = shared->p2p.by_rank[args->peer];
  struct channel *channel = shared->table.peers[args->peer].channels[CHANNEL_P2P];
  if (!with || !channel)
    return false;
  task_enter(&shared->p2p.task);
  bool is_done =
      args->sends ? send_now(with, channel, args) : receive_now(context, with, channel, args);
  task_leave(&shared->p2p.task);
  if (is_done)
    history_record_message(shared, args);
  /* Work may have come while the lock was released for a copy. */
  if (shared->pending || !list_empty(&shared->p2p.task.link))
    progress_hand_over();
  return is_done;
}
