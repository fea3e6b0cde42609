/* What a transport declares about its links: the limits that plans must keep to, and the costs by
 * which algorithms and chunk sizes are chosen. All ranks have the same values.
 * src/collectives reads them through struct topology. There is no state. */
#ifndef ECCL_TRANSPORT_LINK_MODEL_H
#define ECCL_TRANSPORT_LINK_MODEL_H

#include "net/packet.h"

/* No collective sends longer frames, so scratch memory can be sized by this. */
#define FRAME_MAX_BYTES PACKET_MAX_BYTES
/* What a frame takes of a window beyond its payload. */
#define FRAME_OVERHEAD 256
/* Every transport lets a peer have at least this many frames to consume. */
#define WINDOW_FRAMES 64
/* A peer can write so many replies in place at a time; further ones are copied. */
#define MAX_AWAITED_REPLIES 4

struct link_model {
  size_t frame_bytes;      /* the longest frame of a collective */
  size_t max_window_bytes; /* see link_window */
  /* Only for a network, where each peer has a window of its own: what a plan may have in flight to
   * all peers together. */
  size_t all_peers_bytes;

  /* The best length of a frame when each rank has a core, and when ranks outnumber cores. */
  size_t chunk_bytes, oversubscribed_chunk_bytes;

  /* Only within a host. The transport declares these for a typical core, and the ranks' cache sizes
   * replace them. They change how bytes move, and must not affect a result's bits. */
  size_t cached_chunk_bytes; /* a few such chunks and their sources fit a core's own cache */
  size_t nontemporal_bytes;  /* from this size, an output may not stay in the rank's caches */

  /* Costs in microseconds: the latency of a hop, and the work for a frame and for a byte. Only
   * their proportions matter. */
  double hop, frame, byte;
  /* The fraction that is added to a byte's cost for each doubling of the peers served at once. */
  double congestion;

  /* How much a rank should send before it waits for an answer, to keep the link busy for a round
   * trip. Only a network has one. Its transport declares the least and the most. How much
   * more it is depends on a measurement, so that must not affect a result's bits. */
  size_t lookahead_bytes, max_lookahead_bytes;

  bool codes_floats;       /* it rounds a frame with `allows_loss`, as reduce/quantized.h says */
  bool multicasts;         /* a frame for several peers is copied once for all of them */
  bool combines_recv_send; /* one pass can read a frame and write the next frame to the same peer */
  bool is_shared_by_host;  /* the ranks of a host share one duplex link, which limits their speed */
};

/* The models that a communicator's algorithms are chosen by. */
struct link_models {
  struct link_model local;   /* within a host */
  struct link_model network; /* between hosts */
};

/* Cuts `total` into as many parts as `most` would, but of equal length, since a buffer in shared
 * memory is quickest to use again for as many bytes as it last held. Parts are multiples of 64
 * bytes or elements, so they keep their alignment. */
static inline size_t equal_part(size_t total, size_t most) {
  if (total <= most)
    return most;
  return size_min(most, round_up(divide_up(total, divide_up(total, most)), CACHE_LINE));
}

/* The buffering that a plan may rely on. A send goes through if the peer has fewer than
 * WINDOW_FRAMES frames to consume, and if the window holds the new frame together with all that
 * this rank has sent since its oldest unconsumed frame. A frame for several peers counts once. */
static inline size_t link_window(const struct link_model *link, int ranks) {
  return size_min(((size_t)ranks + 1) * link->frame_bytes, link->max_window_bytes);
}

/* A link with a lookahead has this much more room for each peer, for any number of frames. It
 * covers the frames on their way, the answers to the peer's, and the credits on their way back. */
static inline size_t link_lookahead_window(const struct link_model *link) {
  return 3 * link->lookahead_bytes;
}

#endif
