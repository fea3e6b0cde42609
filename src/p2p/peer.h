/* The post office's dealings with one peer: the frames of the message lane, and what each does. */
#ifndef ECCL_P2P_PEER_H
#define ECCL_P2P_PEER_H

#include "core/context.h"

#include <string.h>

#define EAGER_CREDITS (256 * KIB)

enum letter_kind {
  P2P_EAGER,
  P2P_RTS,
  P2P_CTS,
  P2P_DATA,
  P2P_CREDIT,
  /* From a rank that is finalized. */
  P2P_DECLINE, /* the offer has no receive */
  P2P_FINAL,   /* no further message follows */
  P2P_KINDS
};

/* The label of a frame on the message lane. */
struct p2p_header {
  uint64_t count; /* of elements; in a refund, of bytes; in a grant, an enum grant */
  uint32_t id;    /* of an offer, counted by its sender */
  int32_t tag;
  uint32_t kind, type;
};
_Static_assert(sizeof(struct p2p_header) == sizeof(struct frame_header), "a letter is a label");

static inline struct send_request p2p_send_request(struct p2p_header letter, const void *payload,
                                                   size_t bytes) {
  struct send_request send = {.frame.bytes = (uint32_t)bytes, .payload = payload};
  memcpy(&send.frame.header, &letter, sizeof letter);
  return send;
}

/* A control frame needs no buffer of the caller's, or else is lent at once, so it is as good as
 * sent once it has begun. */
static inline bool send_control(struct channel *channel, struct send_request *send) {
  return channel_send(channel, send) || send_request_has_begun(send);
}

static inline struct p2p_header letter_of(const struct frame *frame) {
  struct p2p_header letter;
  memcpy(&letter, &frame->header, sizeof letter);
  return letter;
}

static inline bool letter_has_tag_of(const struct p2p_header *letter,
                                     const struct p2p_args *receive) {
  return receive->tag == ECCL_ANY_TAG || receive->tag == letter->tag;
}

static inline bool letter_fits(const struct p2p_header *letter, const struct p2p_args *receive) {
  return letter->type == receive->type &&
         (receive->exact ? letter->count == receive->count : letter->count <= receive->count);
}

static inline size_t eager_cost(size_t bytes) {
  return bytes + FRAME_OVERHEAD;
}

/* An eager message or an offer that has been taken off the lane. */
struct unexpected_message {
  struct list link;
  struct p2p_peer *from;
  struct p2p_header letter;
  size_t bytes;
  char payload[];
};

struct p2p_peer {
  struct list link;
  struct comm_shared *shared;
  int rank;
  int active_requests; /* started requests that need this peer */
  bool is_full;        /* it waits for this rank to read */
  bool is_blocked;     /* its next frame waits for a device */
  bool is_swapping;    /* its last frame gave its place to one of this rank's */
  bool has_failed;     /* its parent context has */
  bool is_final;       /* it has sent P2P_FINAL */
  bool has_declined;   /* ... or P2P_DECLINE */
  bool must_decline;   /* this rank owes it those */
  int64_t next_probe;

  struct list held;     /* sends, in the order of issue */
  struct list outgoing; /* requests with a frame to send */
  struct list offered, receiving;
  struct list lent;        /* requests whose last frame is on loan */
  struct request *filling; /* the receive whose recv is unfinished */
  uint32_t offers_sent, offers_seen;
  struct list withdrawn; /* envelopes for offers that were given up before they were read */

  size_t credits;           /* for eager messages to the peer */
  size_t credits_to_return; /* to its budget */
};

/* The sender must then look for refunds. */
static inline bool budget_is_low(const struct p2p_peer *with) {
  return with->credits < EAGER_CREDITS / 2;
}

static inline bool refund_is_due(const struct p2p_peer *with) {
  return with->credits_to_return >= EAGER_CREDITS / 4;
}

/* One turn. Returns whether anything moved. */
bool p2p_peer_advance(struct p2p_peer *with);
/* Goes on with a started receive that has its envelope. */
void p2p_peer_collect(struct request *receive);
/* Makes the transport let go of a failed request's buffer. */
void p2p_peer_recall(struct request *request);
/* Goes on with a receive in PHASE_LANDING. Returns whether it moved. */
bool p2p_peer_land(struct request *receive);
void p2p_peer_discard(struct unexpected_message *unexpected);
/* Returns what is owed to the budget, once that is worth a frame. */
void p2p_peer_refund(struct p2p_peer *with, struct channel *channel);

/* What the correspondent needs of p2p/p2p.c. */

/* Made on first use; NULL after failing the family. */
struct p2p_peer *p2p_p2p_peer(struct p2p *p2p, int rank);
/* Takes the first posted receive that the letter is for and binds it to the letter; or NULL. */
struct request *p2p_match(struct p2p_peer *from, const struct p2p_header *letter);
void p2p_finish(struct request *request, bool failed);

#endif
