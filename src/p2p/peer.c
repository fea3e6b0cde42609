#include "p2p/peer.h"

#include "base/lock.h"
#include "base/nontemporal.h"
#include "core/staging.h"
#include "fault/fault.h"
#include "p2p/unmatched.h"

#include <stdlib.h>

/* Keeps a turn short, and lets the two directions alternate. */
#define FRAMES_PER_TURN 16
#define LONG_EXCHANGE_BYTES MIB

/* ---- Sending ---- */

/* A message's first and last chunks overlap with nothing, so they are short where frames are cheap.
 */
static size_t chunk_bytes_of(const struct message *message, const struct channel *channel) {
  if (!channel_has_cheap_frames(channel))
    return MESSAGE_CHUNK_BYTES;
  return MESSAGE_CHUNK_BYTES / (message->bytes > 2 * MESSAGE_CHUNK_BYTES ? 2 : 4);
}

static struct send_request pack(struct p2p_peer *with, struct request *request,
                                const struct channel *channel) {
  struct message *message = &request->message;
  struct p2p_header letter = {message->args.count, message->id, message->args.tag, P2P_CTS,
                              message->args.type};
  size_t bytes = 0;
  bool allows_zero_copy = !request->staging && message->grant != GRANT_WITHOUT_LOANS;
  size_t loan_bytes = allows_zero_copy ? channel_p2p_zero_copy_bytes(channel) : 0;
  if (message->phase == PHASE_GRANT) {
    letter.count = message->grant;
  } else if (message->phase == PHASE_STREAM) {
    letter.kind = P2P_DATA;
    bytes = size_min(message->bytes - message->bytes_done,
                     size_max(loan_bytes, chunk_bytes_of(message, channel)));
  } else if (message->phase == PHASE_ANNOUNCE) {
    bool eager = request->started && message->bytes <= EAGER_MAX_BYTES &&
                 eager_cost(message->bytes) <= with->credits;
    letter.kind = eager ? P2P_EAGER : P2P_RTS;
    if (eager) {
      bytes = message->bytes;
      with->credits -= eager_cost(bytes);
    } else {
      letter.id = message->id = ++with->offers_sent;
      /* One at a time, since each keeps its buffer registered for as long as the peer is away. */
      if (request->started && message->bytes > FRAME_MAX_BYTES && list_empty(&with->offered))
        bytes = size_min(message->bytes, loan_bytes);
    }
  }
  struct send_request send =
      p2p_send_request(letter, (char *)message->args.buffer + message->bytes_done, bytes);
  send.allows_zero_copy = loan_bytes > 0;
  return send;
}

static struct send_request *send_request_of(struct p2p_peer *with, struct request *request,
                                            const struct channel *channel) {
  if (!request->message.packed)
    request->message.send = pack(with, request, channel);
  request->message.packed = true;
  return &request->message.send;
}

static void finish_frame(struct p2p_peer *with, struct request *request) {
  if (request->message.bytes_done == request->message.bytes)
    p2p_finish(request, false);
  else
    list_move(&with->outgoing, &request->link);
}

/* Returns how many loans have come back. */
static int settle(struct p2p_peer *with, struct channel *channel) {
  int loans = 0;
  for (struct request *request; (request = LIST_FIRST(&with->lent, struct request, link)) &&
                                channel_zero_copy_done(channel, request->message.send.zero_copy_id);
       loans++) {
    request->message.send.zero_copy_id = 0;
    request->stalled_since = 0;
    finish_frame(with, request);
  }
  return loans;
}

static bool send_next(struct p2p_peer *with, struct channel *channel) {
  struct request *request = LIST_FIRST(&with->outgoing, struct request, link);
  if (!request || request->context->error.result)
    return false;
  struct message *message = &request->message;
  enum letter_kind kind = letter_of(&send_request_of(with, request, channel)->frame).kind;
  bool has_data = kind == P2P_EAGER || kind == P2P_DATA;
  bool is_staged = request->staging && message->send.frame.bytes;
  if (is_staged && !(message->send.payload = staging_payload(request)))
    return false;
  if (!(has_data ? channel_send : send_control)(channel, &message->send))
    return false;
  message->packed = false;
  request->stalled_since = 0;
  message->bytes_done += has_data ? message->send.frame.bytes : 0;
  if (kind == P2P_RTS) {
    message->phase = PHASE_OFFERED;
    list_move(&with->offered, &request->link);
  } else if (kind == P2P_CTS && !(message->bytes && message->bytes_done == message->bytes)) {
    message->phase = PHASE_RECEIVING;
    list_move(&with->receiving, &request->link);
  } else if (message->send.zero_copy_id) {
    list_move(&with->lent, &request->link);
  } else if (!is_staged || !staging_sent(request) || message->bytes_done == message->bytes) {
    finish_frame(with, request);
  }
  return true;
}

void p2p_peer_refund(struct p2p_peer *with, struct channel *channel) {
  if (!refund_is_due(with))
    return;
  struct send_request send =
      p2p_send_request((struct p2p_header){with->credits_to_return, .kind = P2P_CREDIT}, "", 0);
  if (send_control(channel, &send))
    with->credits_to_return = 0;
}

/* ---- Receiving ---- */

static struct request *find_by_id(struct list *requests, uint32_t id) {
  LIST_FOR_EACH(struct request, request, requests, link) {
    if (request->message.id == id)
      return request;
  }
  return NULL;
}

/* `payload` is NULL for an offer. */
static void open_letter(struct request *receive, const void *payload) {
  struct message *message = &receive->message;
  if (payload) {
    library_copy(message->args.buffer, payload, message->bytes);
    p2p_finish(receive, false);
  } else {
    message->phase = PHASE_GRANT;
    message->grant = receive->staging ? GRANT_WITHOUT_LOANS : GRANT_ALL;
    list_move(&message->with->outgoing, &receive->link);
  }
}

void p2p_peer_discard(struct unexpected_message *unexpected) {
  if (unexpected->letter.kind == P2P_EAGER)
    unexpected->from->credits_to_return += eager_cost(unexpected->bytes);
  free(unexpected);
}

static void begin_landing(struct request *receive) {
  receive->message.phase = PHASE_LANDING;
  list_move(&receive->context->shared->p2p.landing, &receive->link);
}

bool p2p_peer_land(struct request *receive) {
  struct unexpected_message *unexpected = receive->message.unexpected;
  if (receive->context->error.result ||
      !(unexpected ? staging_deliver(receive, unexpected->payload, unexpected->bytes)
                   : staging_has_landed(receive)))
    return false;
  receive->message.unexpected = NULL;
  if (unexpected)
    p2p_peer_discard(unexpected);
  else
    p2p_finish(receive, false);
  return true;
}

void p2p_peer_collect(struct request *receive) {
  struct unexpected_message *unexpected = receive->message.unexpected;
  if (receive->staging && unexpected->letter.kind == P2P_EAGER) {
    begin_landing(receive);
    return;
  }
  receive->message.unexpected = NULL;
  open_letter(receive, unexpected->letter.kind == P2P_EAGER ? unexpected->payload : NULL);
  p2p_peer_discard(unexpected);
}

static bool was_withdrawn(struct p2p_peer *from, uint32_t id) {
  LIST_FOR_EACH(struct unexpected_message, unexpected, &from->withdrawn, link) {
    if (unexpected->letter.id == id) {
      list_remove(&unexpected->link);
      free(unexpected);
      return true;
    }
  }
  return false;
}

/* Returns the receive of an offer, if that is ready for it. */
static struct request *take_announcement(struct p2p_peer *from, const struct p2p_header *letter,
                                         const void *payload, size_t bytes) {
  bool eager = letter->kind == P2P_EAGER;
  if (!eager) {
    from->offers_seen = letter->id;
    if (was_withdrawn(from, letter->id))
      return NULL;
  }
  struct request *receive = p2p_match(from, letter);
  bool is_ready = receive && receive->started && !receive->context->error.result;
  if (is_ready && !(eager && receive->staging)) {
    from->credits_to_return += eager ? eager_cost(bytes) : 0;
    open_letter(receive, eager ? payload : NULL);
    return eager ? NULL : receive;
  }
  struct unexpected_message *unexpected = malloc(sizeof *unexpected + bytes);
  if (!unexpected) {
    fault_no_memory(&from->shared->parent);
    return NULL;
  }
  *unexpected = (struct unexpected_message){.from = from, .letter = *letter, .bytes = bytes};
  /* With the lock held: a receive that was submitted meanwhile would miss the envelope. */
  memcpy(unexpected->payload, payload, bytes);
  if (receive)
    receive->message.unexpected = unexpected;
  else
    list_append(&from->shared->p2p.unexpected, &unexpected->link);
  from->must_decline |= !receive && !eager && from->shared->finalized;
  if (is_ready)
    begin_landing(receive);
  return NULL;
}

/* Returns the receive that takes the `bytes` which came with the offer; or NULL. */
static struct request *take_offer(struct p2p_peer *from, const struct p2p_header *letter,
                                  size_t bytes) {
  struct request *receive = take_announcement(from, letter, "", 0);
  if (!receive || receive->staging || !bytes || bytes > receive->message.bytes)
    return NULL;
  receive->message.grant = GRANT_THE_REST;
  return receive;
}

static void take_grant(struct p2p_peer *from, const struct p2p_header *letter) {
  struct request *request_to_send = find_by_id(&from->offered, letter->id);
  if (!request_to_send)
    return;
  request_to_send->message.phase = PHASE_STREAM;
  request_to_send->message.grant = (enum grant)letter->count;
  request_to_send->stalled_since = 0;
  if (letter->count == GRANT_THE_REST)
    request_to_send->message.bytes_done = request_to_send->message.send.frame.bytes;
  list_remove(&request_to_send->link);
  if (request_to_send->started)
    list_append(request_to_send->message.bytes_done ? &from->lent : &from->outgoing,
                &request_to_send->link);
}

static void take_decline(struct p2p_peer *from, const struct p2p_header *letter) {
  struct request *request_to_send = find_by_id(&from->offered, letter->id);
  if (request_to_send)
    request_to_send->message.is_declined = from->has_declined = true;
}

static bool take_staged_data(struct channel *channel, struct request *receive, size_t bytes) {
  const void *payload = channel_recv_view(channel);
  receive->message.with->is_blocked = payload && !staging_deliver(receive, payload, bytes);
  return payload && !receive->message.with->is_blocked;
}

/* Data that came with the offer may overtake the grant, which the sender still needs. */
static void finish_receive(struct request *receive) {
  struct message *message = &receive->message;
  if (message->phase == PHASE_GRANT)
    return;
  if (message->grant == GRANT_THE_REST && message->send.zero_copy_id)
    list_move(&message->with->lent, &receive->link);
  else
    p2p_finish(receive, false);
}

static char *place_of_data(const struct request *receive) {
  return (char *)receive->message.args.buffer + receive->message.bytes_done;
}

static bool is_nontemporal(const struct request *receive) {
  return receive->message.bytes >= NONTEMPORAL_MIN_BYTES;
}

static void count_data(struct request *receive, size_t bytes) {
  struct message *message = &receive->message;
  receive->stalled_since = 0;
  message->bytes_done += bytes;
  if (message->bytes_done == message->bytes && receive->staging)
    begin_landing(receive);
  else if (message->bytes_done == message->bytes)
    finish_receive(receive);
}

/* In an exchange, the transport may copy the next chunk to leave while it copies the chunk that has
 * come. Returns the send of that chunk, or NULL. */
static struct send_request *send_to_fuse(struct p2p_peer *with, const struct channel *channel) {
  struct request *request = LIST_FIRST(&with->outgoing, struct request, link);
  if (!channel_fuses_recv_send(channel) || !request || request->message.phase != PHASE_STREAM ||
      request->staging || request->context->error.result)
    return NULL;
  return send_request_of(with, request, channel);
}

/* Consumes the frame, unless it returns false. */
static bool take_data(struct channel *channel, struct request *receive, size_t bytes) {
  struct p2p_peer *with = receive->message.with;
  struct send_request *next = receive->staging ? NULL : send_to_fuse(with, channel);
  with->filling = receive->staging ? NULL : receive;
  if (receive->staging
          ? !take_staged_data(channel, receive, bytes)
          : !channel_recv(channel, place_of_data(receive), is_nontemporal(receive), next))
    return false;
  with->filling = NULL;
  channel_consume(channel);
  with->is_swapping = next && send_request_buffer(next);
  if (with->is_swapping && !send_next(with, channel))
    send_request_reset(next);
  count_data(receive, bytes);
  return true;
}

static bool is_well_formed(const struct p2p_header *letter, size_t bytes,
                           const struct request *receive) {
  size_t size = type_size((ecclDataType_t)letter->type);
  if (letter->kind == P2P_EAGER)
    return size && letter->count <= EAGER_MAX_BYTES && bytes == letter->count * size;
  if (receive)
    return bytes <= receive->message.bytes - receive->message.bytes_done;
  return letter->kind < P2P_KINDS;
}

static bool receive_next(struct p2p_peer *from, struct channel *channel) {
  struct frame frame;
  from->is_blocked = false;
  if (!channel_peek(channel, &frame))
    return false;
  struct p2p_header letter = letter_of(&frame);
  /* Data without a receive is the rest of a message that failed here. */
  struct request *receive =
      letter.kind == P2P_DATA ? find_by_id(&from->receiving, letter.id) : from->filling;
  if (!is_well_formed(&letter, frame.bytes, receive)) {
    channel_reject(channel);
    return false;
  }
  if (!receive && letter.kind == P2P_RTS)
    receive = take_offer(from, &letter, frame.bytes);
  from->is_swapping = false;
  if (receive)
    return take_data(channel, receive, frame.bytes);
  if (letter.kind != P2P_DATA && letter.kind != P2P_RTS) {
    const void *payload = channel_recv_view(channel);
    if (!payload)
      return false;
    if (letter.kind == P2P_EAGER)
      take_announcement(from, &letter, payload, frame.bytes);
    else if (letter.kind == P2P_CTS)
      take_grant(from, &letter);
    else if (letter.kind == P2P_CREDIT)
      from->credits += letter.count;
    else if (letter.kind == P2P_DECLINE)
      take_decline(from, &letter);
    else if (letter.kind == P2P_FINAL)
      from->is_final = true;
  }
  channel_consume(channel);
  return true;
}

void p2p_peer_recall(struct request *request) {
  struct p2p_peer *with = request->message.with;
  struct channel *channel = with->shared->table.peers[with->rank].channels[CHANNEL_P2P];
  if (request->message.send.zero_copy_id)
    channel_revoke(channel, request->message.send.zero_copy_id);
  if (with->filling == request) {
    with->filling = NULL;
    channel_consume(channel);
  }
}

/* ---- A turn ---- */

static bool should_read(const struct p2p_peer *from) {
  return from->active_requests || from->is_full || from->shared->p2p.any_source;
}

/* Returns how many frames it took; fewer than FRAMES_PER_TURN if no more are needed or there. */
static int receive_some(struct p2p_peer *from, struct channel *channel) {
  int frames = 0;
  for (; frames < FRAMES_PER_TURN && should_read(from); frames++) {
    if (!receive_next(from, channel)) {
      /* A frame that waits for room in staging memory is not missing. */
      if (from->is_blocked)
        break;
      from->is_full = false;
      if (unmatched_may_exist(from) && !settle(from, channel))
        unmatched_check_peer(from);
      break;
    }
  }
  return frames;
}

/* An exchange goes in step, which keeps it to the few buffers that are in the cache. */
static int frames_to_send(const struct p2p_peer *with, struct channel *channel) {
  const struct request *receive = LIST_FIRST(&with->receiving, struct request, link);
  if (!receive ||
      (!channel_fuses_recv_send(channel) && receive->message.bytes <= LONG_EXCHANGE_BYTES))
    return FRAMES_PER_TURN;
  /* A chunk that has come will most likely take the next one with it. */
  return with->is_swapping && channel_peek(channel, &(struct frame){0}) ? 0 : 1;
}

static int send_some(struct p2p_peer *with, struct channel *channel) {
  int frames = 0;
  while (frames < frames_to_send(with, channel) && send_next(with, channel))
    frames++;
  return frames;
}

bool p2p_peer_advance(struct p2p_peer *with) {
  if (!should_read(with) && list_empty(&with->outgoing) && !refund_is_due(with) &&
      !with->must_decline)
    return false;
  struct channel *channel = peer_table_channel(&with->shared->table, with->rank, CHANNEL_P2P);
  if (!channel)
    return false;
  /* A rank that only sends would otherwise never see its refunds. */
  int frames = budget_is_low(with) ? receive_some(with, channel) : 0;
  frames += send_some(with, channel);
  int received = receive_some(with, channel);
  if (received)
    frames += received + send_some(with, channel);
  frames += settle(with, channel);
  p2p_peer_refund(with, channel);
  if (with->must_decline && !with->is_full)
    unmatched_send_declines(with, channel);
  return frames > 0;
}
