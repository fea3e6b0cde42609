/* The post office's dealings with one peer: the frames of the message lane, and what each does. */
#ifndef ECCL_P2P_PEER_H
#define ECCL_P2P_PEER_H

#include "core/context.h"

#include <string.h>

#define EAGER_BUDGET (256 * KIB)

enum letter_kind {
  LETTER_EAGER,
  LETTER_OFFER,
  LETTER_GRANT,
  LETTER_DATA,
  LETTER_REFUND,
  /* From a rank that is finalized. */
  LETTER_DECLINE, /* the offer has no receive */
  LETTER_FINAL,   /* no further message follows */
  LETTER_KINDS
};

/* The label of a frame on the message lane. */
struct letter {
  uint64_t count; /* of elements; in a refund, of bytes; in a grant, an enum grant */
  uint32_t id;    /* of an offer, counted by its sender */
  int32_t tag;
  uint32_t kind, type;
};
_Static_assert(sizeof(struct letter) == sizeof(struct label), "a letter is a label");

static inline struct parcel letter_parcel(struct letter letter, const void *payload, size_t bytes) {
  struct parcel parcel = {.frame.bytes = (uint32_t)bytes, .payload = payload};
  memcpy(&parcel.frame.label, &letter, sizeof letter);
  return parcel;
}

/* A control frame needs no buffer of the caller's, or else is lent at once, so it is as good as
 * sent once it has begun. */
static inline bool send_control(struct channel *channel, struct parcel *parcel) {
  return channel_send(channel, parcel) || parcel->mark;
}

static inline struct letter letter_of(const struct frame *frame) {
  struct letter letter;
  memcpy(&letter, &frame->label, sizeof letter);
  return letter;
}

static inline bool letter_has_tag_of(const struct letter *letter, const struct mail *receive) {
  return receive->tag == ECCL_ANY_TAG || receive->tag == letter->tag;
}

static inline bool letter_fits(const struct letter *letter, const struct mail *receive) {
  return letter->type == receive->type &&
         (receive->exact ? letter->count == receive->count : letter->count <= receive->count);
}

static inline size_t eager_cost(size_t bytes) {
  return bytes + FRAME_OVERHEAD;
}

/* An eager message or an offer that has been taken off the lane. */
struct envelope {
  struct list link;
  struct correspondent *from;
  struct letter letter;
  size_t bytes;
  char payload[];
};

struct correspondent {
  struct list link;
  struct family *family;
  int rank;
  int interest;      /* started requests that need this peer */
  bool is_full;      /* it waits for this rank to read */
  bool is_blocked;   /* its next frame waits for a device */
  bool is_swapping;  /* its last frame gave its place to one of this rank's */
  bool has_failed;   /* its parent context has */
  bool is_final;     /* it has sent LETTER_FINAL */
  bool has_declined; /* ... or LETTER_DECLINE */
  bool must_decline; /* this rank owes it those */
  int64_t next_probe;

  struct list held;     /* sends, in the order of issue */
  struct list outgoing; /* requests with a frame to send */
  struct list offered, receiving;
  struct list lent;        /* requests whose last frame is on loan */
  struct request *filling; /* the receive whose copy_out is unfinished */
  uint32_t offers_sent, offers_seen;
  struct list withdrawn; /* envelopes for offers that were given up before they were read */

  size_t budget; /* for eager messages to the peer */
  size_t owed;   /* to its budget */
};

/* The sender must then look for refunds. */
static inline bool budget_is_low(const struct correspondent *with) {
  return with->budget < EAGER_BUDGET / 2;
}

static inline bool refund_is_due(const struct correspondent *with) {
  return with->owed >= EAGER_BUDGET / 4;
}

/* One turn. Returns whether anything moved. */
bool correspondent_advance(struct correspondent *with);
/* Goes on with a started receive that has its envelope. */
void correspondent_collect(struct request *receive);
/* Makes the transport let go of a failed request's buffer. */
void correspondent_recall(struct request *request);
/* Goes on with a receive in PHASE_LANDING. Returns whether it moved. */
bool correspondent_land(struct request *receive);
void correspondent_discard(struct envelope *envelope);
/* Returns what is owed to the budget, once that is worth a frame. */
void correspondent_refund(struct correspondent *with, struct channel *channel);

/* What the correspondent needs of p2p/p2p.c. */

/* Made on first use; NULL after failing the family. */
struct correspondent *post_correspondent(struct post_office *office, int rank);
/* Takes the first posted receive that the letter is for and binds it to the letter; or NULL. */
struct request *post_match(struct correspondent *from, const struct letter *letter);
void post_finish(struct request *request, bool failed);

#endif
