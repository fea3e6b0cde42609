/* The unit in which data travels over a connection, and the buffer that holds it meanwhile. Used
 * by net/connection.c, the transports and the bootstrap. Buffers of frames come from a pool that
 * belongs to the library lock; buffers of other packets need no lock. */
#ifndef ECCL_NET_PACKET_H
#define ECCL_NET_PACKET_H

#include "base/numbers.h"

/* The longest payload between two processes. Bootstrap messages may be longer. */
#define PACKET_MAX_BYTES (128 * KIB)

/* CONNECTION_TLS is TCP that stays encrypted after the hello. */
enum connection_kind { CONNECTION_UNIX, CONNECTION_TCP, CONNECTION_TLS, CONNECTION_KINDS };

enum channel_kind {
  CHANNEL_COLLECTIVE, /* the communicator's collectives */
  CHANNEL_PAIR,       /* the collectives of the pair communicator with this peer */
  CHANNEL_P2P,        /* sends and receives, on either of those communicators */
  CHANNEL_KINDS       /* from here on, one kind for each stripe of a collective after the first */
};

static inline enum channel_kind channel_kind_of_stripe(int stripe) {
  return (enum channel_kind)(CHANNEL_KINDS + stripe - 1);
}

/* 0 for the three named kinds. */
static inline int channel_kind_stripe(enum channel_kind kind) {
  return kind < CHANNEL_KINDS ? 0 : (int)kind - CHANNEL_KINDS + 1;
}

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
  PACKET_FRAME,  /* delivered as soon as its header is in; other kinds only when complete */
  PACKET_CREDIT, /* the receiver has consumed frames */
  PACKET_MEMORY, /* brings a descriptor of shared memory */
  PACKET_WAKE,   /* wakes the receiver's progress thread */
  PACKET_RTS,    /* this and the next three: rendezvous by RMA read, in transport/ofi */
  PACKET_FIN,
  PACKET_FIN_ACK,
  PACKET_PIECE,
  /* Between the peer tables of two ranks. */
  PACKET_CONTROL,
  PACKET_LEFT, /* the source has closed its peer table; the header names the table's successor */
  /* Between processes. */
  PACKET_DISCONNECT,   /* the sender is closing the connection on purpose */
  PACKET_DECOMPRESSES, /* the sender has zstd */
  PACKET_OFI_SETUP,    /* see transport/ofi/setup.h */
  /* Between processes, and only on the fabric; see transport/ofi/message.h. */
  PACKET_OFI_GRANT,   /* the receiver may write to these slots */
  PACKET_OFI_RETURN,  /* the sender will not write to these slots */
  PACKET_OFI_WRITTEN, /* stands in for a write's remote completion data */
  PACKET_OFI_PROBE,   /* only its arrival or its completion matters */
  /* Only on the bootstrap's connections; see bootstrap/protocol.h. */
  PACKET_BOOTSTRAP,
  PACKET_KINDS
};

/* Followed by `bytes` of payload. */
struct packet {
  uint64_t table_id; /* of the receiver's peer table */
  int32_t source;    /* the sender's rank */
  uint32_t bytes;
  struct frame_header header; /* its meaning depends on the kind */
  uint8_t kind;
  uint8_t channel_kind;
  uint8_t next_flow; /* 0 if the next packet follows on this flow; otherwise its flow's index + 1 */
  uint8_t coding;    /* of a frame's payload, or 0; see transport/tcp/coder.h */
  uint32_t decoded_bytes;
};

struct receive_buffer {
  _Alignas(16) struct receive_buffer *next; /* for whoever queues it */
  struct packet packet;
  int descriptor;
  size_t received;
  size_t placed;          /* leading bytes that went to the reader's own buffer, not to `payload` */
  char *destination;      /* that buffer, or NULL; see connection_withdraw_destination */
  bool is_being_received; /* a connection still writes to the buffer */
  bool is_orphaned;       /* the reader has freed it meanwhile, so the connection must free it */
  char *payload;
  void (*release)(struct receive_buffer *buffer); /* frees the buffer and its payload */
};

/* Returns NULL if memory runs out. */
struct receive_buffer *receive_buffer_create(const struct packet *packet);
void receive_buffer_free(struct receive_buffer *buffer);
/* Frees the pool's buffers: all, or those that have not been needed since the previous call. */
void receive_buffer_trim(bool frees_all);

static inline bool receive_buffer_is_complete(const struct receive_buffer *buffer) {
  return buffer->received == buffer->packet.bytes;
}

#endif
