/* The interface of a transport: frames from one rank to another, in order.
 *
 * A channel joins this rank to one peer on one lane of one communicator. Channels are independent:
 * a full one never holds up another, but for the window that a collective lane shares.
 *
 * No operation blocks. All are called with the library lock, by one thread at a time for each lane;
 * `send`, `recv` and `swap` may release the lock while they copy.
 *
 * A transport may lend a payload: let the peer read it where it lies, after `send` has returned. */
#ifndef ECCL_TRANSPORT_TRANSPORT_H
#define ECCL_TRANSPORT_TRANSPORT_H

#include "base/numbers.h"
#include "net/peer_info.h"

#define FRAME_MAX_BYTES (128 * KIB)
/* What a frame costs of a window beyond its payload. */
#define FRAME_OVERHEAD 256
#define WINDOW_FRAMES 64

/* What a plan may rely on: a send goes through if it, and all that this rank sent on the lane from
 * its oldest unreleased frame on, fit in the window, and the peer has fewer than WINDOW_FRAMES of
 * them to release. A frame sent to several peers counts once. */
static inline size_t transport_window(int ranks) {
  return size_min(((size_t)ranks + 1) * FRAME_MAX_BYTES, 4 * MIB);
}

enum channel_kind {
  CHANNEL_COLLECTIVE, /* the communicator's collectives */
  CHANNEL_PAIR,       /* those of its pair with the peer */
  CHANNEL_P2P,        /* sends and receives, of both */
  CHANNEL_KINDS
};

/* The sender's description of a frame. Transports do not read it. */
struct frame_header {
  uint64_t words[3];
};

static inline bool frame_header_equal(const struct frame_header *a, const struct frame_header *b) {
  return ((a->words[0] ^ b->words[0]) | (a->words[1] ^ b->words[1]) |
          (a->words[2] ^ b->words[2])) == 0;
}

struct frame {
  struct frame_header header;
  uint32_t bytes;
};

/* A frame on its way out, to one peer or to several in turn. */
struct send_request {
  struct frame frame;
  const void *payload;
  bool is_for_several;
  bool allows_zero_copy; /* the payload stays as it is until its loan is returned or recalled */
  /* A transport may write an answer, which is as long as its question, straight to its place. */
  void *reply_to;        /* of a lendable question; or NULL */
  bool is_reply;         /* to the frame last released on each channel */
  bool is_written;       /* the payload already lies where `reply_buffer` or `swap` has it */
  int waits_for;         /* after a send that did not finish, the rank that holds it up */
  uint64_t zero_copy_id; /* after one that did: non-zero if it lent the payload, and growing on a
                            channel */
  /* The transports' notes, which start as zeros. */
  bool is_pooled;
  uint64_t position; /* of the pooled copy, which further peers can share */
  uint64_t mark;     /* non-zero while a send has begun and not finished */
};

struct peer_table;
struct connection;
struct receive_buffer;
struct region;
struct transport_choice;

/* Each transport's own channel starts with this. */
struct channel {
  const struct transport *transport;
  struct peer_table *table;
  struct connection *connection;
  int peer;
  enum channel_kind channel_kind;
  /* For the channel's user. */
  uint64_t last_zero_copy;
  struct channel *next_zero_copy;
};

enum connection_kind { CONNECTION_UNIX, CONNECTION_TCP, CONNECTION_KINDS };

struct transport {
  const char *name;
  bool is_network;
  enum connection_kind connection_kind; /* of the socket that carries its control packets */
  size_t channel_size;                  /* a channel starts as this many zeros */
  /* If not 0, the message lane lends too, in frames of up to this many bytes. Those beyond
   * FRAME_MAX_BYTES must be lendable and cannot be borrowed, but may be released unread. */
  size_t p2p_zero_copy_bytes;
  bool (*reaches)(const struct peer_info *a, const struct peer_info *b);

  /* True once the peer can get the frame whatever becomes of this process, and the payload may be
   * reused, or else once it is lent. Until then, call again with the same parcel, or abandon it: a
   * frame that has begun still arrives. */
  bool (*send)(struct channel *channel, struct send_request *send);

  /* Shows the next frame, if it has begun to arrive. The five after it act on that frame. */
  bool (*peek)(struct channel *channel, struct frame *frame);
  /* The payload where it lies, valid until release; NULL while some is missing. */
  const void *(*recv_view)(struct channel *channel);
  /* Where the answer to a borrowed frame may be written before its release, which spares the next
   * send its copy. It may be the payload itself. The result is NULL if there is no such place, and
   * so is the operation if there never is. */
  void *(*reply_buffer)(struct channel *channel);
  /* True once all of the payload is at `to`. */
  bool (*recv)(struct channel *channel, void *to);
  /* A recv that puts the payload of `next` in the place of this one, in the same pass. `next`
   * must then be sent straight after the release, or else have its `is_written` cleared. False if
   * it has done nothing; NULL if it never can. See base/nontemporal.h for `is_nontemporal`. */
  bool (*swap)(struct channel *channel, void *to, struct send_request *next, bool is_nontemporal);
  /* False if the payload was a loan that has been recalled, so that what was read is worthless. The
   * channel then shows no more frames. Releasing a frame that is not whole ends its recv. */
  bool (*consume)(struct channel *channel);

  /* Whether the peer is done with this loan, and with all before it of up to FRAME_MAX_BYTES. NULL
   * if the transport never lends. */
  bool (*zero_copy_done)(struct channel *channel, uint64_t loan);
  /* The call has failed: ends its loans and an unfinished recv, so that nothing writes to its
   * buffers or trusts them any more. NULL if the transport touches them only inside operations. */
  void (*revoke)(struct channel *channel);
  /* Ends one loan on the message lane, which goes on. The peer's recv of it never finishes. */
  void (*revoke_one)(struct channel *channel, uint64_t loan);

  /* Takes over a packet that the peer's side of the channel put on the link. */
  void (*deliver)(struct channel *channel, struct receive_buffer *buffer);
  void (*close)(struct channel *channel);

  /* The rest are for a transport that keeps something for the whole process. Each may be NULL. */

  /* Starts it if need be, and says on `card`, which has its endpoint, how peers reach it. */
  ecclResult_t (*advertise)(const struct settings *settings, const struct transport_choice *choice,
                            struct peer_info *info, struct error *error);
  /* Reads a PACKET_FABRIC. */
  void (*greeted)(struct connection *connection, const struct receive_buffer *buffer);
  /* Called once all channels and links are closed, and before the links are freed. */
  void (*shut_down)(void);
  /* The process is exiting, and other libraries are about to be finalised under its threads. */
  void (*halt)(void);
  ecclResult_t (*register_memory)(void *address, size_t bytes, struct region **region,
                                  struct error *error);
  void (*deregister_memory)(struct region *region);
  /* For ecclInfoFabricProviders. Called without the lock. */
  ecclResult_t (*visit_providers)(const struct settings *settings,
                                  const struct transport_choice *choice, ecclInfoVisitor_t visit,
                                  void *argument, struct error *error);
};

extern const struct transport shm_transport, ofi_transport, tcp_transport;

#define TRANSPORT_COUNT 3
extern const struct transport *const transports[TRANSPORT_COUNT];

/* While set, a channel that cannot move asks its peer to wake this process when it can. */
extern bool transport_wants_wake;

/* The transports that a communicator may use, in order of preference. */
struct transport_choice {
  uint8_t count, indices[TRANSPORT_COUNT];
};

ecclResult_t transport_parse(const char *list, struct transport_choice *choice,
                             struct error *error);
bool transport_is_allowed(const struct transport_choice *choice, const struct transport *transport);
/* NULL if none of the choice joins the two. */
const struct transport *transport_between(const struct transport_choice *choice,
                                          const struct peer_info *a, const struct peer_info *b);

#endif
