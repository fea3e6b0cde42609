/* The interface that a transport implements: it moves frames from one rank to another.
 *
 * Code above src/transport calls these operations only through transport/channel.h.
 * All state belongs to the library lock, except that the lock of a channel's arena is enough for a
 * transport with `has_cheap_frames`. No operation blocks. Only one thread at a time may use a
 * channel, because these release the lock for long work: `recv` and `recv_view` once the whole
 * frame is there, and `send` in the call in which a frame with a payload begins to leave.
 *
 * Ordering. A channel joins this rank to one peer in one communicator, and delivers its frames in
 * the order in which they were sent. Channels are not ordered among themselves. A full channel
 * holds up no other, except that the channels of each stripe of a communicator's collectives share
 * one window.
 *
 * Ownership. A payload belongs to the caller again when `send` returns true, unless `send` has set
 * `zero_copy_id`. It then belongs to the transport until `zero_copy_done` or `reclaim`. A received
 * frame belongs to the transport, and the caller may read it until `consume`. The destination of an
 * unfinished `recv` belongs to the transport until the `recv` finishes, or `consume` or `reclaim`.
 */
#ifndef ECCL_TRANSPORT_TRANSPORT_H
#define ECCL_TRANSPORT_TRANSPORT_H

#include "base/arena.h"
#include "net/peer_info.h"
#include "transport/link_model.h"

#include <string.h>

/* A frame of up to this many bytes is always copied, in the simplest way. A longer one is worth a
 * zero-copy send, a combined copy or non-temporal stores. */
#define SHORT_FRAME_MAX_BYTES (8 * KIB)

static inline bool frame_is_long(size_t bytes) {
  return bytes > SHORT_FRAME_MAX_BYTES;
}

struct frame {
  struct frame_header header;
  uint32_t bytes;
};

/* Where a payload has been copied to in shared memory. */
struct pool_extent {
  struct pool_block *block;
  uint32_t generation, offset;
};

/* What the transports remember about a send between calls. Callers do not look inside. */
struct send_state {
  void *buffer; /* the transport's own buffer, if the payload has been put there already */
  bool wants_nontemporal; /* stores to that buffer */
  /* One frame may go to peers on different transports in turn, so each has fields of its own. */
  struct pool_extent copy; /* in shared memory, which can serve further peers; or no block */
  uint32_t position;       /* of that copy in its window */
  bool has_begun;
  uint64_t coded_as; /* names a coded copy that can serve further peers; or 0 */
  uint64_t end; /* if `has_begun`: where the frame, which has partly left, ends in its stream */
};

/* A frame on its way out, to one peer or to several in turn. It starts as zeros, and needs
 * outgoing_frame_reset before it is used for another payload. */
struct outgoing_frame {
  struct frame frame;
  const void *payload;
  /* With zero copy: where the peer's reply will be received. The peer may write it straight there.
   * May be NULL. The reply is as long as this frame, unless this frame is empty. */
  void *reply_to;
  uint32_t reply_bytes;
  uint8_t type;     /* of the values, if the sender knows it; a transport may compress floats */
  bool allows_loss; /* the transport may round them; see `codes_floats` in struct link_model */
  bool is_for_several;
  bool is_bulk;          /* it may be held back while the peer has earlier frames to consume */
  bool allows_zero_copy; /* the payload will not change until zero_copy_done or reclaim */
  bool is_reply;         /* to the frame that was last consumed on the channel */

  /* Set by `send`. */
  int waits_for;         /* if it did not finish: the rank that holds it up */
  uint64_t zero_copy_id; /* if it did: not 0 for a zero-copy send. Ids grow on each channel. */
  struct send_state state;
};

/* For `reclaim`. */
#define ZERO_COPY_ALL UINT64_MAX

struct peer_table;
struct connection;
struct mr;
struct transport_choice;

/* One rank's end of a channel. Each transport's own channel structure starts with this. */
struct channel {
  const struct transport *transport;
  struct peer_table *table;
  struct connection *connection;
  int peer;
  enum channel_kind kind;
  size_t window_bytes;
  struct arena *arena;
  bool leads_to_own_process;
  /* For the caller, who may keep a list of its unfinished zero-copy sends here. */
  uint64_t last_zero_copy;
  struct channel *next_zero_copy;
};

static inline bool channel_shares_window(const struct channel *channel) {
  return channel->kind != CHANNEL_PAIR && channel->kind != CHANNEL_P2P;
}

/* For a transport that keeps state for the whole process, as libfabric does. */
struct transport_driver {
  /* Adds to `table->info` how peers could reach this rank. */
  ecclResult_t (*advertise)(struct peer_table *table, const struct settings *settings,
                            struct error *error);
  /* Called once the table has its peers, if the transport joins this rank to any of them. */
  ecclResult_t (*start)(const struct peer_table *table, struct error *error);
  /* Reads a PACKET_OFI_SETUP. */
  void (*receive_setup)(struct connection *connection, const struct receive_buffer *buffer);
  /* Whether the transport has left the frames for that process to the tcp transport. */
  bool (*has_fallen_back)(const struct connection *connection);
  /* Keeps the packets that are sent on a connection from now on behind the frames sent so far. */
  void (*announce_sent)(void);
  /* Called when all channels and connections are closed, before the connections are freed. */
  void (*shut_down)(void);
  /* Stops all calls into other libraries, which the exiting process is about to finalise. */
  void (*halt)(void);
  /* It may succeed and leave `*mr` NULL. */
  ecclResult_t (*register_memory)(void *address, size_t bytes, struct mr **mr, struct error *error);
  void (*deregister_memory)(struct mr *mr);
  /* Serves ecclInfoFabricProviders. Called without the lock. */
  ecclResult_t (*visit_providers)(const struct settings *settings,
                                  const struct transport_choice *choice, ecclInfoVisitor_t visit,
                                  void *argument, struct error *error);
};

struct transport {
  const char *name;
  enum connection_kind connection_kind;  /* of the socket that carries its control packets */
  size_t channel_size;                   /* a channel starts as this many zeros */
  const struct transport_driver *driver; /* or NULL */

  /* ---- Limits, costs and capabilities ---- */

  struct link_model link;
  bool is_network;       /* it reaches other hosts */
  bool has_cheap_frames; /* sending a frame, or looking for one, takes no system call */

  /* ---- Operations ---- */

  /* Whether the transport can join these two ranks. */
  bool (*reaches)(const struct peer_info *a, const struct peer_info *b);

  /* Finds out whether the transport really does, and returns ecclInProgress until it knows. If not,
   * the channel gets another `transport`, or else the communicator fails. The other operations do
   * this too. May be NULL. */
  ecclResult_t (*connect)(struct channel *channel, struct error *error);

  /* Returns true once the peer can get the frame whatever becomes of this process, or once a
   * zero-copy send has begun. Until then, call again with the same frame, or abandon the send:
   * a frame that has begun to leave still arrives. */
  bool (*send)(struct channel *channel, struct outgoing_frame *send);

  /* Describes the next frame, if it has begun to arrive. `recv_view`, `recv` and `consume` act on
   * the frame that this has described. */
  bool (*peek)(struct channel *channel, struct frame *frame);
  /* A hint that `peek` will follow soon. May be NULL. */
  void (*prefetch)(const struct channel *channel);
  /* Returns the payload where it lies, or NULL while a part is missing.
   *
   * `reply` is NULL, or the send that will follow the `consume` with a payload of the same length.
   * The transport may then give it a buffer (outgoing_frame_buffer), to which the caller must write
   * that payload before the `consume`. The buffer may be the received payload itself. */
  const void *(*recv_view)(struct channel *channel, struct outgoing_frame *reply);
  /* Copies the payload, and returns true once all of it is at `to`. `is_nontemporal` is a hint; see
   * base/nontemporal.h.
   *
   * `next` is NULL, or the caller's next send to this peer. If its link model says
   * `combines_recv_send`, the transport may copy that payload in the same pass, and
   * outgoing_frame_buffer then says so. The caller must send such a frame straight after the
   * `consume`, or else reset it. */
  bool (*recv)(struct channel *channel, void *to, bool is_nontemporal, struct outgoing_frame *next);
  /* Moves on to the next frame, and ends an unfinished `recv`. Returns false if the sender has
   * reclaimed the payload: what was read is then worthless, and the channel shows no more frames.
   * On CHANNEL_P2P it is `recv` that refuses instead; see `reclaim`.
   */
  bool (*consume)(struct channel *channel);

  /* How many bytes of this buffer one zero-copy frame on CHANNEL_P2P can carry; 0 for none. A frame
   * beyond FRAME_MAX_BYTES must allow zero copy, and `send` shortens it if it must copy after all.
   * It has no view, but it may be consumed unread. NULL if the transport always copies. */
  size_t (*p2p_zero_copy_bytes)(const struct channel *channel, const void *buffer, size_t bytes);
  /* Whether the peer is done with this zero-copy send, and with all earlier ones of up to
   * FRAME_MAX_BYTES. NULL if the transport always copies. */
  bool (*zero_copy_done)(struct channel *channel, uint64_t id);
  /* Takes back the buffers of a call that has failed, so that the peer neither writes to them nor
   * trusts what it reads there. ZERO_COPY_ALL ends the channel's use. A single id is only for
   * CHANNEL_P2P, which goes on working; the peer's `recv` of that frame never finishes. */
  void (*reclaim)(struct channel *channel, uint64_t id);

  /* Takes over a packet that the peer's end of the channel has sent. If the packet breaks the
   * protocol, this returns false and leaves the buffer to the caller. */
  bool (*receive_packet)(struct channel *channel, struct receive_buffer *buffer);
  /* The channel, which is not in use, has been given another arena. May be NULL. */
  void (*change_arena)(struct channel *channel);
  void (*close)(struct channel *channel);
};

#define TRANSPORT_COUNT 3

/* The transports that a communicator may use, in order of preference. */
struct transport_choice {
  int count;
  const struct transport *list[TRANSPORT_COUNT];
};

static inline bool transport_is_allowed(const struct transport_choice *choice, const char *name) {
  for (int i = 0; i < choice->count; i++)
    if (strcmp(choice->list[i]->name, name) == 0)
      return true;
  return false;
}

#endif
