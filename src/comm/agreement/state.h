/* What a rank knows of the shrinks of one communicator, and the messages about them. They travel as
 * notices, which work whatever has become of the communicator. A broken connection may lose one, so
 * a rank repeats its last until it is answered. Called with the library lock. */
#ifndef ECCL_COMM_AGREEMENT_STATE_H
#define ECCL_COMM_AGREEMENT_STATE_H

#include "core/context.h"

/* A peer whose list lacks a death that this rank knows of will fail and try again within this time.
 */
#define SHRINK_MISMATCH_TIMEOUT (2 * SECOND)
/* How long a rank that has voted and then given up still waits for the decision. */
#define SHRINK_DECISION_TIMEOUT (800 * MILLISECOND)

enum shrink_message_kind {
  /* Requests between survivors. */
  SHRINK_HEARTBEAT, /* this rank is in the shrink */
  SHRINK_PREPARE,   /* to a child: make the communicator of this ballot */
  SHRINK_VOTE,      /* to the parent: this rank and all below it have done so */
  SHRINK_QUERY,     /* from a rank that has voted and has no parent to ask: is it decided? */
  /* Their answers. */
  SHRINK_COMMIT,
  SHRINK_ABORT,
  SHRINK_ABANDONED, /* this rank has voted, but has stopped waiting for the decision */
  SHRINK_MISMATCH,  /* this rank is in a shrink with other survivors */
  /* To and from ranks that are excluded. */
  SHRINK_EXCLUDE, /* asks for an acknowledgement */
  SHRINK_ACKNOWLEDGE,
  SHRINK_EXCLUDED, /* the survivors have gone on */
};

struct shrink_message {
  uint64_t digest;  /* a digest of the survivors */
  uint64_t ballot;  /* random; names one try by the first survivor. 0 if the sender has none yet */
  uint32_t attempt; /* how often the sender has called the shrink */
  uint32_t peer_attempt; /* ... and the receiver, as far as the sender knows */
  uint8_t kind;
  uint8_t is_permanent, is_forced, has_pending_ack;
  uint64_t settings[AGREED_SETTINGS]; /* the first survivor's, in SHRINK_PREPARE */
  struct error reason;                /* of an abort; in a vote, a request for one */
};

struct shrink_peer {
  /* From its last request. */
  uint64_t digest;
  uint32_t attempt;
  int64_t digest_since, heard_at;
  /* The last ballots in which it has done so. */
  uint64_t voted, abandoned, acknowledged;
  uint64_t pending_ack; /* an undecided ballot of the peer's, which this rank has acknowledged */
  uint32_t notified_attempt; /* the last of this rank's calls whose failure it knows of */
  bool is_excluded;
  bool may_be_excluded; /* by a shrink from which this rank has withdrawn */
};

/* One call of ecclCommShrink. */
struct shrink {
  struct comm_shared *shared;
  const int *survivors; /* ascending ranks of the family; an index is called a place */
  int size, index;
  int timeout_ms;
  bool is_forced;
  uint64_t
      settings[AGREED_SETTINGS]; /* digests: this rank's, and with the ballot those of place 0 */

  /* From agreement_begin on. */
  enum { SHRINK_PREPARING, SHRINK_VOTED, SHRINK_ENDED } phase;
  enum shrink_message_kind outcome; /* once it is over: commit, abort or withdrawn */
  uint64_t digest, ballot;
  bool is_prepared, has_voted;
  bool is_permanent; /* the communicator has failed on some rank, so that exclusion is for good */
  bool has_pending_ack; /* some voter has acknowledged another shrink, whose outcome it cannot learn
                         */
  int parent_index;     /* of the rank that has this rank's vote */
  int64_t begun_at, resend_at, acks_requested_at, abandon_at;
  struct error reason; /* why it fails, or why an abort has been requested */
};

struct shrink_decision {
  uint64_t ballot;
  enum shrink_message_kind outcome;
  bool is_permanent;
};

struct shrink_state {
  struct shrink *active;
  uint32_t attempts;
  uint64_t failed_digest; /* of the last call, if that failed */
  struct error failure;   /* ... and why */
  struct shrink_decision *decisions;
  int decision_count;
  bool is_excluded;
  struct shrink_peer peers[];
};

/* Made on first use; NULL if memory ran out. */
struct shrink_state *shrink_state_of(struct comm_shared *shared);
void shrink_state_free(struct shrink_state *state);

/* Fills in the counts of calls. */
void shrink_send(struct comm_shared *shared, int peer, const struct shrink_message *message);
/* For a message that will be repeated. It is left out while the peer has yet to read earlier ones.
 */
void shrink_send_request(const struct shrink *shrink, int peer, enum shrink_message_kind kind);
struct shrink_message shrink_message_of(const struct shrink *shrink, enum shrink_message_kind kind);

/* -1 if the rank is excluded. */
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

/* Whether the peer is in some shrink of the communicator. */
bool shrink_peer_is_active(const struct shrink_peer *peer);
/* Whether the rank has been in a shrink with other survivors for that long. */
bool shrink_has_mismatch_with(const struct shrink *shrink, int index, int64_t time);
/* Whether this rank has given up, and its parent has not answered for half of
 * SHRINK_DECISION_TIMEOUT. */
bool shrink_is_about_to_abandon(const struct shrink *shrink);

#endif
