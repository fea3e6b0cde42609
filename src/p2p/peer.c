#include "p2p/peer.h"

#include "base/lock.h"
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
static size_t chunk_bytes_of(const struct message *message, const struct transport *transport) {
  if (transport->is_network)
    return MESSAGE_CHUNK_BYTES;
  return MESSAGE_CHUNK_BYTES / (message->bytes > 2 * MESSAGE_CHUNK_BYTES ? 2 : 4);
}

static struct parcel pack(struct correspondent *with, struct request *request,
                          const struct transport *transport) {
  struct message *message = &request->message;
  struct letter letter = {message->mail.count, message->id, message->mail.tag, LETTER_GRANT,
                          message->mail.type};
  size_t bytes = 0;
  bool may_lend = !request->staging && message->grant != GRANT_WITHOUT_LOANS;
  size_t loan_bytes = may_lend ? transport->message_loan_bytes : 0;
  if (message->phase == PHASE_GRANT) {
    letter.count = message->grant;
  } else if (message->phase == PHASE_STREAM) {
    letter.kind = LETTER_DATA;
    bytes = size_min(message->bytes - message->bytes_done,
                     size_max(loan_bytes, chunk_bytes_of(message, transport)));
  } else if (message->phase == PHASE_ANNOUNCE) {
    bool eager = request->started && message->bytes <= EAGER_MAX_BYTES &&
                 eager_cost(message->bytes) <= with->budget;
    letter.kind = eager ? LETTER_EAGER : LETTER_OFFER;
    if (eager) {
      bytes = message->bytes;
      with->budget -= eager_cost(bytes);
    } else {
      letter.id = message->id = ++with->offers_sent;
      /* One at a time, since each keeps its buffer registered for as long as the peer is away. */
      if (request->started && message->bytes > FRAME_MAX_BYTES && list_empty(&with->offered))
        bytes = size_min(message->bytes, loan_bytes);
    }
  }
  struct parcel parcel =
      letter_parcel(letter, (char *)message->mail.buffer + message->bytes_done, bytes);
  parcel.lendable = loan_bytes > 0;
  return parcel;
}

static struct parcel *parcel_of(struct correspondent *with, struct request *request,
                                const struct channel *channel) {
  if (!request->message.packed)
    request->message.parcel = pack(with, request, channel->transport);
  request->message.packed = true;
  return &request->message.parcel;
}

static void finish_frame(struct correspondent *with, struct request *request) {
  if (request->message.bytes_done == request->message.bytes)
    post_finish(request, false);
  else
    list_move(&with->outgoing, &request->link);
}

/* Returns how many loans have come back. */
static int settle(struct correspondent *with, struct channel *channel) {
  int loans = 0;
  for (struct request *request;
       (request = LIST_FIRST(&with->lent, struct request, link)) &&
       channel->transport->is_returned(channel, request->message.parcel.loan);
       loans++) {
    request->message.parcel.loan = 0;
    request->stalled_since = 0;
    finish_frame(with, request);
  }
  return loans;
}

static bool send_next(struct correspondent *with, struct channel *channel) {
  struct request *request = LIST_FIRST(&with->outgoing, struct request, link);
  if (!request || request->context->error.result)
    return false;
  struct message *message = &request->message;
  enum letter_kind kind = letter_of(&parcel_of(with, request, channel)->frame).kind;
  bool has_data = kind == LETTER_EAGER || kind == LETTER_DATA;
  bool is_staged = request->staging && message->parcel.frame.bytes;
  if (is_staged && !(message->parcel.payload = staging_payload(request)))
    return false;
  if (!(has_data ? channel_send : send_control)(channel, &message->parcel))
    return false;
  message->packed = false;
  request->stalled_since = 0;
  message->bytes_done += has_data ? message->parcel.frame.bytes : 0;
  if (kind == LETTER_OFFER) {
    message->phase = PHASE_OFFERED;
    list_move(&with->offered, &request->link);
  } else if (kind == LETTER_GRANT && !(message->bytes && message->bytes_done == message->bytes)) {
    message->phase = PHASE_RECEIVING;
    list_move(&with->receiving, &request->link);
  } else if (message->parcel.loan) {
    list_move(&with->lent, &request->link);
  } else if (!is_staged || !staging_sent(request) || message->bytes_done == message->bytes) {
    finish_frame(with, request);
  }
  return true;
}

void correspondent_refund(struct correspondent *with, struct channel *channel) {
  if (!refund_is_due(with))
    return;
  struct parcel parcel = letter_parcel((struct letter){with->owed, .kind = LETTER_REFUND}, "", 0);
  if (send_control(channel, &parcel))
    with->owed = 0;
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
    library_copy(message->mail.buffer, payload, message->bytes);
    post_finish(receive, false);
  } else {
    message->phase = PHASE_GRANT;
    message->grant = receive->staging ? GRANT_WITHOUT_LOANS : GRANT_ALL;
    list_move(&message->with->outgoing, &receive->link);
  }
}

void correspondent_discard(struct envelope *envelope) {
  if (envelope->letter.kind == LETTER_EAGER)
    envelope->from->owed += eager_cost(envelope->bytes);
  free(envelope);
}

static void begin_landing(struct request *receive) {
  receive->message.phase = PHASE_LANDING;
  list_move(&receive->context->family->post.landing, &receive->link);
}

bool correspondent_land(struct request *receive) {
  struct envelope *envelope = receive->message.envelope;
  if (receive->context->error.result ||
      !(envelope ? staging_deliver(receive, envelope->payload, envelope->bytes)
                 : staging_has_landed(receive)))
    return false;
  receive->message.envelope = NULL;
  if (envelope)
    correspondent_discard(envelope);
  else
    post_finish(receive, false);
  return true;
}

void correspondent_collect(struct request *receive) {
  struct envelope *envelope = receive->message.envelope;
  if (receive->staging && envelope->letter.kind == LETTER_EAGER) {
    begin_landing(receive);
    return;
  }
  receive->message.envelope = NULL;
  open_letter(receive, envelope->letter.kind == LETTER_EAGER ? envelope->payload : NULL);
  correspondent_discard(envelope);
}

static bool was_withdrawn(struct correspondent *from, uint32_t id) {
  LIST_FOR_EACH(struct envelope, envelope, &from->withdrawn, link) {
    if (envelope->letter.id == id) {
      list_remove(&envelope->link);
      free(envelope);
      return true;
    }
  }
  return false;
}

/* Returns the receive of an offer, if that is ready for it. */
static struct request *take_announcement(struct correspondent *from, const struct letter *letter,
                                         const void *payload, size_t bytes) {
  bool eager = letter->kind == LETTER_EAGER;
  if (!eager) {
    from->offers_seen = letter->id;
    if (was_withdrawn(from, letter->id))
      return NULL;
  }
  struct request *receive = post_match(from, letter);
  bool is_ready = receive && receive->started && !receive->context->error.result;
  if (is_ready && !(eager && receive->staging)) {
    from->owed += eager ? eager_cost(bytes) : 0;
    open_letter(receive, eager ? payload : NULL);
    return eager ? NULL : receive;
  }
  struct envelope *envelope = malloc(sizeof *envelope + bytes);
  if (!envelope) {
    failure_no_memory(&from->family->parent);
    return NULL;
  }
  *envelope = (struct envelope){.from = from, .letter = *letter, .bytes = bytes};
  /* With the lock held: a receive that was submitted meanwhile would miss the envelope. */
  memcpy(envelope->payload, payload, bytes);
  if (receive)
    receive->message.envelope = envelope;
  else
    list_append(&from->family->post.envelopes, &envelope->link);
  from->must_decline |= !receive && !eager && from->family->finalized;
  if (is_ready)
    begin_landing(receive);
  return NULL;
}

/* Returns the receive that takes the `bytes` which came with the offer; or NULL. */
static struct request *take_offer(struct correspondent *from, const struct letter *letter,
                                  size_t bytes) {
  struct request *receive = take_announcement(from, letter, "", 0);
  if (!receive || receive->staging || !bytes || bytes > receive->message.bytes)
    return NULL;
  receive->message.grant = GRANT_THE_REST;
  return receive;
}

static void take_grant(struct correspondent *from, const struct letter *letter) {
  struct request *send = find_by_id(&from->offered, letter->id);
  if (!send)
    return;
  send->message.phase = PHASE_STREAM;
  send->message.grant = (enum grant)letter->count;
  send->stalled_since = 0;
  if (letter->count == GRANT_THE_REST)
    send->message.bytes_done = send->message.parcel.frame.bytes;
  list_remove(&send->link);
  if (send->started)
    list_append(send->message.bytes_done ? &from->lent : &from->outgoing, &send->link);
}

static void take_decline(struct correspondent *from, const struct letter *letter) {
  struct request *send = find_by_id(&from->offered, letter->id);
  if (send)
    send->message.is_declined = from->has_declined = true;
}

static bool take_staged_data(struct channel *channel, struct request *receive, size_t bytes) {
  const void *payload = channel->transport->borrow(channel);
  receive->message.with->is_blocked = payload && !staging_deliver(receive, payload, bytes);
  return payload && !receive->message.with->is_blocked;
}

/* Data that came with the offer may overtake the grant, which the sender still needs. */
static void finish_receive(struct request *receive) {
  struct message *message = &receive->message;
  if (message->phase == PHASE_GRANT)
    return;
  if (message->grant == GRANT_THE_REST && message->parcel.loan)
    list_move(&message->with->lent, &receive->link);
  else
    post_finish(receive, false);
}

static char *place_of_data(const struct request *receive) {
  return (char *)receive->message.mail.buffer + receive->message.bytes_done;
}

static bool bypasses_cache(const struct request *receive) {
  return receive->message.bytes >= BYPASS_MIN_BYTES;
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

static bool take_data(struct channel *channel, struct request *receive, size_t bytes) {
  struct correspondent *from = receive->message.with;
  from->filling = receive->staging ? NULL : receive;
  if (receive->staging
          ? !take_staged_data(channel, receive, bytes)
          : !channel_copy_out(channel, place_of_data(receive), bytes, bypasses_cache(receive)))
    return false;
  from->filling = NULL;
  count_data(receive, bytes);
  return true;
}

/* In an exchange, the next chunk to leave takes the place of the one that has come. This releases
 * the frame, unless it returns false. */
static bool swap_data(struct channel *channel, struct request *receive, size_t bytes) {
  struct correspondent *with = receive->message.with;
  struct request *send = LIST_FIRST(&with->outgoing, struct request, link);
  if (!channel->transport->swap || !send || send->message.phase != PHASE_STREAM || send->staging ||
      receive->staging || send->context->error.result)
    return false;
  struct parcel *next = parcel_of(with, send, channel);
  if (!channel->transport->swap(channel, place_of_data(receive), next, bypasses_cache(receive)))
    return false;
  channel->transport->release(channel);
  if (!send_next(with, channel))
    next->is_written = false;
  count_data(receive, bytes);
  return true;
}

static bool is_well_formed(const struct letter *letter, size_t bytes,
                           const struct request *receive) {
  size_t size = type_size((ecclDataType_t)letter->type);
  if (letter->kind == LETTER_EAGER)
    return size && letter->count <= EAGER_MAX_BYTES && bytes == letter->count * size;
  if (receive)
    return bytes <= receive->message.bytes - receive->message.bytes_done;
  return letter->kind < LETTER_KINDS;
}

static bool receive_next(struct correspondent *from, struct channel *channel) {
  struct frame frame;
  from->is_blocked = false;
  if (!channel->transport->peek(channel, &frame))
    return false;
  struct letter letter = letter_of(&frame);
  /* Data without a receive is the rest of a message that failed here. */
  struct request *receive =
      letter.kind == LETTER_DATA ? find_by_id(&from->receiving, letter.id) : from->filling;
  if (!is_well_formed(&letter, frame.bytes, receive)) {
    channel_reject(channel);
    return false;
  }
  if (!receive && letter.kind == LETTER_OFFER)
    receive = take_offer(from, &letter, frame.bytes);
  from->is_swapping = receive && swap_data(channel, receive, frame.bytes);
  if (from->is_swapping)
    return true;
  if (receive) {
    if (!take_data(channel, receive, frame.bytes))
      return false;
  } else if (letter.kind != LETTER_DATA && letter.kind != LETTER_OFFER) {
    const void *payload = channel->transport->borrow(channel);
    if (!payload)
      return false;
    if (letter.kind == LETTER_EAGER)
      take_announcement(from, &letter, payload, frame.bytes);
    else if (letter.kind == LETTER_GRANT)
      take_grant(from, &letter);
    else if (letter.kind == LETTER_REFUND)
      from->budget += letter.count;
    else if (letter.kind == LETTER_DECLINE)
      take_decline(from, &letter);
    else if (letter.kind == LETTER_FINAL)
      from->is_final = true;
  }
  channel->transport->release(channel);
  return true;
}

void correspondent_recall(struct request *request) {
  struct correspondent *with = request->message.with;
  struct channel *channel = with->family->mailbox.peers[with->rank].channels[LANE_MESSAGE];
  if (request->message.parcel.loan)
    channel->transport->recall_one(channel, request->message.parcel.loan);
  if (with->filling == request) {
    with->filling = NULL;
    channel->transport->release(channel);
  }
}

/* ---- A turn ---- */

static bool should_read(const struct correspondent *from) {
  return from->interest || from->is_full || from->family->post.any_source;
}

/* Returns how many frames it took; fewer than FRAMES_PER_TURN if no more are needed or there. */
static int receive_some(struct correspondent *from, struct channel *channel) {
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
static int frames_to_send(const struct correspondent *with, struct channel *channel) {
  const struct request *receive = LIST_FIRST(&with->receiving, struct request, link);
  if (!receive || (!channel->transport->swap && receive->message.bytes <= LONG_EXCHANGE_BYTES))
    return FRAMES_PER_TURN;
  /* A chunk that has come will most likely take the next one with it. */
  return with->is_swapping && channel->transport->peek(channel, &(struct frame){0}) ? 0 : 1;
}

static int send_some(struct correspondent *with, struct channel *channel) {
  int frames = 0;
  while (frames < frames_to_send(with, channel) && send_next(with, channel))
    frames++;
  return frames;
}

bool correspondent_advance(struct correspondent *with) {
  if (!should_read(with) && list_empty(&with->outgoing) && !refund_is_due(with) &&
      !with->must_decline)
    return false;
  struct channel *channel = mailbox_channel(&with->family->mailbox, with->rank, LANE_MESSAGE);
  if (!channel)
    return false;
  /* A rank that only sends would otherwise never see its refunds. */
  int frames = budget_is_low(with) ? receive_some(with, channel) : 0;
  frames += send_some(with, channel);
  int received = receive_some(with, channel);
  if (received)
    frames += received + send_some(with, channel);
  frames += settle(with, channel);
  correspondent_refund(with, channel);
  if (with->must_decline && !with->is_full)
    unmatched_send_declines(with, channel);
  return frames > 0;
}
