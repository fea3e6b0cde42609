/* What a rank knows about the shrinks of one communicator, and the messages of the agreement (see
 * agreement.h). They are control messages, which get through even if the communicator has failed. A
 * broken connection may lose some, so a rank resends each request until it has a reply.
 *
 * Used by comm/agreement/ and comm/shrink.c. The library lock guards all of it. */
#ifndef ECCL_COMM_AGREEMENT_STATE_H
#define ECCL_COMM_AGREEMENT_STATE_H

#include "core/context.h"

/* How long two ranks may have different lists of survivors before that is an error. If a peer has
 * merely missed a death, it fails and retries with the right list within this time. */
#define SHRINK_MISMATCH_TIMEOUT (2 * SECOND)
/* How long a rank that has voted and then given up still waits for the decision. */
#define SHRINK_DECISION_TIMEOUT (800 * MILLISECOND)

enum shrink_message_kind {
  /* Requests between survivors. */
  SHRINK_HEARTBEAT, /* to a neighbour in the tree: the sender is in the shrink */
  SHRINK_PREPARE,   /* to a child: build the communicator of this ballot */
  SHRINK_VOTE,      /* to the parent: the sender and its whole subtree are prepared */
  SHRINK_QUERY,     /* the sender has voted but has no parent to ask: is the ballot decided? */
  /* Replies to those requests. */
  SHRINK_COMMIT,
  SHRINK_ABORT,
  SHRINK_ABANDONED, /* the sender has voted, but has stopped waiting for the decision */
  SHRINK_MISMATCH,  /* the sender is in a shrink with another list of survivors */
  /* Between survivors and excluded ranks; see quorum.h. */
  SHRINK_EXCLUDE, /* the coordinator asks the receiver to acknowledge its exclusion */
  SHRINK_ACKNOWLEDGE,
  SHRINK_EXCLUDED, /* the survivors have committed, and the receiver is excluded for good */
};

struct shrink_message {
  uint64_t digest;       /* of the list of survivors */
  uint64_t ballot;       /* 0 if the sender has none yet */
  uint32_t attempt;      /* how many shrinks of this communicator the sender has begun */
  uint32_t peer_attempt; /* the same for the receiver, as far as the sender knows */
  uint8_t kind;
  uint8_t is_permanent, is_forced, has_pending_ack; /* as in struct shrink */
  uint64_t settings[AGREED_SETTINGS];               /* the coordinator's, in SHRINK_PREPARE */
  struct error reason; /* why it aborts; in a vote, a request to abort */
};

struct shrink_peer {
  /* From the peer's last request or SHRINK_MISMATCH. */
  uint64_t digest;
  uint32_t attempt;
  int64_t digest_since, heard_at; /* heard_at is 0 once the peer has reported an outcome */
  /* The last ballots in which the peer has voted, abandoned, and acknowledged its exclusion. */
  uint64_t voted, abandoned, acknowledged;
  /* A ballot of the peer's that excludes this rank. This rank has acknowledged it, and has not
   * heard that it was aborted. */
  uint64_t pending_ack;
  uint32_t notified_attempt; /* this rank's last attempt whose failure the peer knows of */
  bool is_excluded;          /* by a permanent shrink that has committed */
  bool may_be_excluded;      /* by a permanent shrink that this rank has abandoned */
};

/* One attempt: a call of ecclCommShrink on this rank. */
struct shrink {
  struct comm_shared *shared;
  const int *survivors; /* their ranks in the old communicator, in ascending order */
  int size, index;      /* of `survivors`, and this rank's index in it */
  int timeout_ms;
  bool is_forced; /* this rank, and every rank that has voted to it, passed ECCL_SHRINK_FORCE */
  /* Digests of this rank's settings. The coordinator's replace them when the ballot arrives. */
  uint64_t settings[AGREED_SETTINGS];

  /* From agreement_begin on. */
  enum { SHRINK_PREPARING, SHRINK_VOTED, SHRINK_ENDED } phase;
  enum shrink_message_kind outcome; /* SHRINK_COMMIT, SHRINK_ABORT or SHRINK_ABANDONED */
  uint64_t digest, ballot;
  bool is_prepared, has_voted;
  bool is_permanent;    /* the old communicator has failed on some rank; see quorum.h */
  bool has_pending_ack; /* some voter has acknowledged a shrink whose outcome it cannot learn */
  int parent_index;     /* of the survivor to which this rank's vote goes */
  int64_t begun_at, resend_at, acks_requested_at, abandon_at;
  struct error reason; /* why it fails, or why an abort has been requested */
};

/* The outcome of a past ballot on this rank. */
struct shrink_decision {
  uint64_t ballot;
  enum shrink_message_kind outcome;
  bool is_permanent;
};

/* One for each communicator. */
struct shrink_state {
  struct shrink *active;
  uint32_t attempts;
  uint64_t failed_digest; /* the list of the last attempt ... */
  struct error failure;   /* ... and why that attempt failed, if it did */
  struct shrink_decision *decisions;
  size_t decision_count, decision_capacity;
  bool is_excluded;           /* other ranks have excluded this rank for good */
  struct shrink_peer peers[]; /* by rank in the old communicator */
};

/* Creates the state on first use. Returns NULL if memory ran out. */
struct shrink_state *shrink_state_of(struct comm_shared *shared);
void shrink_state_free(struct shrink_state *state);

/* Fills in `attempt` and `peer_attempt`. */
void shrink_send(struct comm_shared *shared, int peer, const struct shrink_message *message);
/* For a message that will be resent. It is skipped while the peer has not read the earlier ones. */
void shrink_send_request(const struct shrink *shrink, int peer, enum shrink_message_kind kind);
struct shrink_message shrink_message_of(const struct shrink *shrink, enum shrink_message_kind kind);

/* Returns -1 if the rank is excluded. */
int shrink_index_of(const struct shrink *shrink, int rank);

static inline bool shrink_has_survivor(const struct shrink *shrink, int rank) {
  return shrink_index_of(shrink, rank) >= 0;
}

static inline struct shrink_peer *shrink_peer_at(const struct shrink *shrink, int index) {
  return &shrink->shared->shrinks->peers[shrink->survivors[index]];
}

static inline bool shrink_has_vote_of(const struct shrink *shrink, int index) {
  return shrink->ballot && shrink_peer_at(shrink, index)->voted == shrink->ballot;
}

/* Whether the rank has died or has left the old communicator. */
bool shrink_rank_has_ended(const struct comm_shared *shared, int rank);
/* Whether the peer has lately been heard from in any shrink of the communicator. */
bool shrink_peer_is_active(const struct shrink_peer *peer);
/* Whether that survivor and this rank have had different lists for at least `time`. */
bool shrink_has_mismatch_with(const struct shrink *shrink, int index, int64_t time);
/* Whether this rank has given up, and has used half of SHRINK_DECISION_TIMEOUT. */
bool shrink_is_about_to_abandon(const struct shrink *shrink);

#endif
