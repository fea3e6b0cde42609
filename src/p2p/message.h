/* The state that the files of p2p/ share: of each send or receive, of each peer and of the
 * communicator. It also has what the eager and the rendezvous protocol have in common: binding a
 * receive to its message, keeping a message that came early, and finishing. All of it is guarded by
 * the communicator's lock. */
#ifndef ECCL_P2P_MESSAGE_H
#define ECCL_P2P_MESSAGE_H

#include "core/task.h"
#include "p2p/header.h"
#include "p2p/match.h"

#define EAGER_MAX_BYTES (64 * KIB)
/* What a sender may have outstanding at one receiver; see p2p/eager.h. */
#define EAGER_CREDITS (256 * KIB)

#define STATUS_OF_NO_MESSAGE ((ecclStatus_t){.source = ECCL_NO_PEER, .tag = ECCL_ANY_TAG})

/* Each state names the queue that the message's `link` is in. */
enum message_state {
  SEND_HELD,         /* peer->held: submitted, but the peer has not been told */
  SEND_ANNOUNCING,   /* peer->outgoing: its next frame is the eager message or the RTS */
  SEND_AWAITING_CTS, /* peer->awaiting_cts */
  SEND_DATA,         /* peer->outgoing once it is started, or peer->zero_copy */
  RECEIVE_POSTED,    /* none; `match` is in the posted queue */
  RECEIVE_MATCHED,   /* p2p->local once it is started: it has an unexpected message to take */
  RECEIVE_CTS,       /* peer->outgoing: its next frame is the CTS */
  RECEIVE_DATA,      /* peer->receiving */
  RECEIVE_COPYING_TO_DEVICE, /* p2p->local: it is staged, and needs nothing more of its peer */
  RECEIVE_PROBING,           /* p2p->local once it is started; see p2p/probe.h */
  RECEIVE_CANCELLED,         /* p2p->local once it is started: it ends without a message */
};

/* The ways in which a peer's messages are found without a search. A message is under one key at a
 * time: a send under its tag while it is held, and a rendezvous under its id until it finishes. */
enum message_lookup { HELD_BY_TAG, SENDS_BY_ID, RECEIVES_BY_ID };

/* A send or receive. Its owner allocates it, and fills in only `request`. */
struct message {
  struct request request;
  struct list link;
  enum message_state state;
  struct p2p_peer *peer; /* NULL until a receive from any source is matched */
  size_t bytes, bytes_done;

  struct queue_link lookup; /* see enum message_lookup */
  struct match_entry match;
  struct unexpected_message *unexpected; /* that a receive has matched and not yet taken */

  uint32_t id; /* of its rendezvous; 0 for an eager message */
  enum cts_mode cts_mode;
  size_t bytes_ahead; /* that a send has sent with its RTS and before its CTS */
  struct outgoing_frame send;
  bool is_prepared; /* `send` holds its next frame */

  int probe_turns;  /* how many turns an ecclTryProbe has spent reading other messages */
  bool is_declined; /* a send that its finalized peer has no receive for */
  bool is_stranded; /* it can no longer complete; see p2p/unmatched.h */
};

/* An eager message or an RTS that was taken off the channel before its receive was ready. */
struct unexpected_message {
  struct match_entry match;
  struct p2p_peer *peer;
  struct p2p_header header;
  size_t bytes;
  char payload[];
};

struct p2p_peer {
  struct list link;
  struct p2p *p2p;
  int rank;
  int active_requests; /* started messages with this peer; its channel is read while there are any
                        */
  bool must_drain;     /* it is read until it is empty, even without such messages */
  bool awaits_device;  /* its next frame is waiting for room in staging memory */

  /* Queues of messages; see enum message_state. */
  struct list held, outgoing, awaiting_cts, receiving;
  struct list zero_copy; /* messages whose last frame the peer may still be reading */
  struct queue_map lookup;

  /* The eager protocol. */
  size_t credits, credits_to_return;

  /* The rendezvous protocol. */
  uint32_t last_rts_sent, last_rts_seen;
  struct list withdrawn;   /* RTS frames that the peer gave up before this rank read them */
  struct message *filling; /* the receive whose channel_recv is unfinished */
  bool has_combined;       /* the last channel_recv also copied the next chunk to send */
  bool has_begun_frame;    /* in this turn, without finishing it; that may have released the lock */

  /* See p2p/unmatched.h. */
  bool has_failed;   /* the peer's parent context has failed */
  bool is_final;     /* it has sent P2P_FINAL */
  bool has_declined; /* it has sent a P2P_DECLINE */
  bool must_decline; /* this rank is finalized, and owes it those frames */
  int64_t next_check;
};

struct p2p {
  struct task task;
  struct match_queues queues;
  struct p2p_peer **peers; /* by rank; NULL until first used */
  struct list used_peers;
  struct list local; /* started receives whose next step needs nothing from the peer */
  int started, any_source, stranded; /* counts of messages */
  int active_peers;                  /* that have active requests */
  bool has_failed_messages;
  bool has_unread_frames;  /* this turn has stopped reading a channel at its limit */
  bool must_check_sources; /* see unmatched_check_any_source */
  int64_t next_inspection;
};

static inline struct message *message_of(const struct request *request) {
  return CONTAINER_OF(request, struct message, request);
}

static inline struct message *message_first(const struct list *queue) {
  return LIST_FIRST(queue, struct message, link);
}

static inline void message_move(struct message *message, enum message_state state,
                                struct list *queue) {
  message->state = state;
  list_move(queue, &message->link);
}

static inline bool message_has_failed(const struct message *message) {
  return request_error(&message->request)->result != ecclSuccess;
}

/* Whether a receive may be written to now. `receive` may be NULL. */
static inline bool message_is_ready(const struct message *receive) {
  return receive && receive->request.started && !message_has_failed(receive);
}

/* Whether the type and the count of a message suit the receive that its tag has matched. */
static inline bool message_fits(const struct p2p_header *header, const struct p2p_args *receive) {
  return header->type == receive->type &&
         (receive->exact ? header->count == receive->count : header->count <= receive->count);
}

/* Creates the peer's state on first use. If memory runs out, it fails the communicator and returns
 * NULL. */
struct p2p_peer *p2p_peer_at(struct p2p *p2p, int rank);

void message_index(struct message *message, enum message_lookup lookup, uint32_t value);
/* The oldest message under that key, or NULL. */
struct message *message_look_up(const struct p2p_peer *peer, enum message_lookup lookup,
                                uint32_t value);

/* Adds a started message to the counts of active requests, or with -1 removes it. */
void message_count_active(const struct message *message, int change);

/* Gives a matched receive its peer, count and tag. Fails its context if the message does not fit.
 */
void message_bind(struct message *receive, struct p2p_peer *peer, const struct p2p_header *header);
/* Finds and binds the posted receive for an eager message or an RTS; NULL if there is none. */
struct message *message_find_receive(struct p2p_peer *peer, const struct p2p_header *header);
/* Copies a message that cannot be taken yet. It goes to `receive`, or with NULL to the unexpected
 * queue. */
void message_keep(struct message *receive, struct p2p_peer *peer, const struct p2p_header *header,
                  const void *payload, size_t bytes);

void message_finish(struct message *message, bool failed);

void message_strand(struct message *message);
/* Whether any communicator of the process has a stranded message. */
bool messages_are_stranded(void);

#endif
