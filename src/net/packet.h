/* What travels over a link, and how it is held on arrival. */
#ifndef ECCL_NET_PACKET_H
#define ECCL_NET_PACKET_H

#include "base/numbers.h"

/* The longest payload that a connection accepts. */
#define PACKET_MAX_BYTES (128 * KIB)

enum connection_kind { CONNECTION_UNIX, CONNECTION_TCP, CONNECTION_KINDS };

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

enum packet_kind {
  /* Between the two ends of a channel. */
  PACKET_FRAME,  /* handed on as soon as its header is in; all others when they are whole */
  PACKET_CREDIT, /* the receiver has released frames */
  PACKET_MEMORY, /* comes with a descriptor */
  PACKET_WAKE,
  PACKET_RTS, /* these three: see transport/ofi/channel.h */
  PACKET_FIN,
  PACKET_FIN_ACK,
  /* Between mailboxes. */
  PACKET_CONTROL,
  PACKET_LEFT, /* the source's mailbox is closed; the label has its successor */
  /* Between processes. */
  PACKET_DISCONNECT,
  PACKET_OFI_ADDRESS, /* how to reach the sender over libfabric */
  PACKET_KINDS
};

/* Followed by `bytes` of payload. */
struct packet {
  uint64_t table_id;
  int32_t source; /* the sender's rank */
  uint32_t bytes;
  struct frame_header header; /* its meaning depends on the kind */
  uint32_t kind;
  uint32_t channel_kind;
};

struct receive_buffer {
  struct receive_buffer *next; /* for whoever queues it */
  struct packet packet;
  int descriptor;
  size_t received;
  size_t placed;          /* leading bytes that went to the reader's own buffer, not to `payload` */
  bool is_being_received; /* a link still writes to it */
  bool is_orphaned;       /* ... and must free it afterwards */
  _Alignas(16) char payload[];
};

struct receive_buffer *receive_buffer_create(const struct packet *packet);
void receive_buffer_free(struct receive_buffer *buffer);
/* Frees what is kept for reuse. */
void receive_buffer_trim(void);

static inline bool receive_buffer_is_complete(const struct receive_buffer *buffer) {
  return buffer->received == buffer->packet.bytes;
}

#endif
