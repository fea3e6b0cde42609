/* The frames of a CHANNEL_P2P, for the files of p2p/. It has no state. */
#ifndef ECCL_P2P_HEADER_H
#define ECCL_P2P_HEADER_H

#include "transport/channel.h"

#include <string.h>

enum p2p_kind {
  P2P_EAGER,  /* a whole message */
  P2P_RTS,    /* request to send: announces a rendezvous message */
  P2P_CTS,    /* clear to send: its receive is ready */
  P2P_DATA,   /* a chunk of it */
  P2P_AHEAD,  /* a further chunk for a receive that takes the one in the RTS */
  P2P_CREDIT, /* returns eager credits */
  /* These two come from a rank that is finalized; see p2p/unmatched.h. */
  P2P_DECLINE, /* the RTS will never be matched */
  P2P_FINAL,   /* no further message follows */
  P2P_KINDS
};

/* What a receive asks for. It is stored in the `count` field of its CTS. */
enum cts_mode {
  CTS_ALL,
  CTS_NO_ZERO_COPY, /* the receive is staged, and so needs frames that have a view */
  CTS_REMAINDER,    /* the receive is taking the chunks that came with the RTS */
};

struct p2p_header {
  uint64_t count; /* of elements; in a P2P_CREDIT, of credits; in a P2P_CTS, an enum cts_mode */
  uint32_t id;    /* of a rendezvous message; its sender counts them from 1 for each peer */
  int32_t tag;
  uint32_t kind, type;
};

_Static_assert(sizeof(struct p2p_header) == sizeof(struct frame_header), "it fills a frame header");

static inline struct p2p_header p2p_header_of(const struct frame *frame) {
  struct p2p_header header;
  memcpy(&header, &frame->header, sizeof header);
  return header;
}

/* The transport copies the header by whole words. It is written in the same way, because a load
 * that spans several recent stores stalls the processor. */
static inline void p2p_build_frame(struct outgoing_frame *send, struct p2p_header header,
                                   const void *payload, size_t bytes) {
  memset(send, 0, sizeof *send);
  send->frame.header.words[0] = header.count;
  send->frame.header.words[1] = header.id | (uint64_t)(uint32_t)header.tag << 32;
  send->frame.header.words[2] = header.kind | (uint64_t)header.type << 32;
  send->frame.bytes = (uint32_t)bytes;
  send->payload = payload;
  send->type = (uint8_t)header.type;
}

/* Sends a frame without a payload. It is as good as sent once it has begun to leave. */
static inline bool p2p_send_header(struct channel *channel, struct p2p_header header) {
  struct outgoing_frame send;
  p2p_build_frame(&send, header, "", 0);
  return channel_send(channel, &send) || outgoing_frame_has_begun(&send);
}

#endif
