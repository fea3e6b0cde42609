#include "p2p/eager.h"

#include "core/inline_wait.h"
#include "p2p/staging.h"
#include "transport/long_copy.h"

#include <stdlib.h>

_Static_assert(EAGER_MAX_BYTES <= STAGING_SLOT_BYTES, "an eager message fits one staging slot");

static size_t credits_for(size_t bytes) {
  return bytes + FRAME_OVERHEAD;
}

/* ---- Sending ---- */

bool eager_prepare(struct p2p_peer *peer, const struct p2p_args *args,
                   struct outgoing_frame *send) {
  size_t bytes = p2p_args_bytes(args);
  if (bytes > EAGER_MAX_BYTES || credits_for(bytes) > peer->credits)
    return false;
  peer->credits -= credits_for(bytes);
  struct p2p_header header = {args->count, 0, args->tag, P2P_EAGER, args->type};
  p2p_build_frame(send, header, args->buffer, bytes);
  return true;
}

void eager_abandon(struct p2p_peer *peer, const struct outgoing_frame *send) {
  if (!outgoing_frame_has_begun(send))
    peer->credits += credits_for(send->frame.bytes);
}

bool eager_try_send(struct p2p_peer *peer, struct channel *channel, const struct p2p_args *args) {
  struct outgoing_frame send;
  if (eager_credits_are_low(peer) || !eager_prepare(peer, args, &send))
    return false;
  if (channel_send(channel, &send))
    return true;
  assert(!outgoing_frame_has_begun(&send));
  eager_abandon(peer, &send);
  return false;
}

/* ---- Receiving ---- */

bool eager_is_well_formed(const struct p2p_header *header, size_t bytes) {
  size_t element_size = type_size((ecclDataType_t)header->type);
  return element_size && header->count <= EAGER_MAX_BYTES && bytes <= EAGER_MAX_BYTES &&
         bytes == header->count * element_size;
}

void eager_release(struct p2p_peer *peer, size_t bytes) {
  peer->credits_to_return += credits_for(bytes);
}

void eager_return_credits(struct p2p_peer *peer, struct channel *channel) {
  if (eager_credits_are_due(peer) &&
      p2p_send_header(channel, (struct p2p_header){peer->credits_to_return, .kind = P2P_CREDIT}))
    peer->credits_to_return = 0;
}

/* Returns false if a staged receive must wait for room. */
static bool deliver(struct message *receive, const void *payload) {
  struct request *request = &receive->request;
  if (!request->staging)
    long_copy(request->args.buffer, payload, receive->bytes, false);
  else if (!staging_store(request, 0, payload, receive->bytes))
    return false;
  eager_release(receive->peer, receive->bytes);
  receive->bytes_done = receive->bytes;
  /* `payload` may lie in this, and is not needed any more. */
  free(receive->unexpected);
  receive->unexpected = NULL;
  if (request->staging)
    message_move(receive, RECEIVE_COPYING_TO_DEVICE, &receive->peer->p2p->local);
  else
    message_finish(receive, false);
  return true;
}

void eager_on_message(struct p2p_peer *peer, const struct p2p_header *header, const void *payload,
                      size_t bytes) {
  struct message *receive = message_find_receive(peer, header);
  if (message_is_ready(receive) && deliver(receive, payload))
    return;
  message_keep(receive, peer, header, payload, bytes);
  if (message_is_ready(receive))
    message_move(receive, RECEIVE_MATCHED, &peer->p2p->local);
}

bool eager_take_unexpected(struct message *receive) {
  return deliver(receive, receive->unexpected->payload);
}

bool eager_try_receive(struct p2p_peer *peer, struct channel *channel,
                       const struct comm_context *context, const struct p2p_args *args) {
  struct frame frame;
  struct p2p_header header;
  for (;; channel_consume(channel)) {
    if (!inline_wait_for_frame(channel, &frame))
      return false;
    header = p2p_header_of(&frame);
    if (header.kind != P2P_CREDIT)
      break;
    peer->credits += header.count;
  }
  if (header.kind != P2P_EAGER || (args->tag != ECCL_ANY_TAG && args->tag != header.tag) ||
      !message_fits(&header, args) || !eager_is_well_formed(&header, frame.bytes))
    return false;
  channel_recv(channel, args->buffer, false, NULL);
  channel_consume(channel);
  eager_release(peer, frame.bytes);
  eager_return_credits(peer, channel);
  if (args->status)
    *args->status = (ecclStatus_t){
        .source = context_rank_of(context, peer->rank), .tag = header.tag, .count = header.count};
  return true;
}
