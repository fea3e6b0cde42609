/* What travels over a link, and how it is held on arrival. */
#ifndef ECCL_NET_PACKET_H
#define ECCL_NET_PACKET_H

#include "transport/transport.h"

enum packet_kind {
  /* Between the two ends of a channel. */
  PACKET_FRAME,  /* handed on as soon as its header is in; all others when they are whole */
  PACKET_CREDIT, /* the receiver has released frames */
  PACKET_MEMORY, /* comes with a descriptor */
  PACKET_WAKE,
  PACKET_LOAN, /* these three: see transport/ofi/channel.h */
  PACKET_RETURN,
  PACKET_VERDICT,
  /* Between mailboxes. */
  PACKET_CONTROL,
  PACKET_LEFT, /* the source's mailbox is closed; the label has its successor */
  /* Between processes. */
  PACKET_GOODBYE,
  PACKET_FABRIC, /* how to reach the sender over libfabric */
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
  size_t placed;  /* leading bytes that went to the reader's own buffer, not to `payload` */
  bool filling;   /* a link still writes to it */
  bool abandoned; /* ... and must free it afterwards */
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
