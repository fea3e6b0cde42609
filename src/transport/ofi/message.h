/* How a packet travels over the fabric, for the files of the ofi transport. It has no state.
 *
 * A message is a header and one packet's payload. A short message is sent to a posted receive. A
 * long one is written by RMA into a slot: a registered buffer that the receiver has granted to the
 * sender in advance. Either way it takes one trip, and is read where it lands. */
#ifndef ECCL_TRANSPORT_OFI_MESSAGE_H
#define ECCL_TRANSPORT_OFI_MESSAGE_H

#include "base/system.h"
#include "net/packet.h"
#include "transport/ofi/buffer_pool.h"

/* Where the payload starts in a buffer, which aligns it. The header lies just before. */
#define PAYLOAD_OFFSET 128
#define SHORT_BUFFER_BYTES KIB
#define SHORT_PAYLOAD_BYTES (SHORT_BUFFER_BYTES - PAYLOAD_OFFSET)
#define LONG_BUFFER_BYTES (PAYLOAD_OFFSET + PACKET_MAX_BYTES)
/* The most slots that one peer has at a time. */
#define MAX_GRANTS 16

struct cookie {
  struct secret secret;
  uint32_t index; /* of the peer, in the table of the process that made the cookie */
};

struct message_header {
  struct cookie cookie;
  uint32_t sequence;
  struct packet packet;
};

/* The payload of PACKET_OFI_GRANT and of PACKET_OFI_RETURN is an array of these. */
struct grant {
  struct remote_address remote; /* of the slot's header */
  uint64_t index;               /* the write's remote completion data */
};

#define HEADER_OFFSET (PAYLOAD_OFFSET - sizeof(struct message_header))

static inline struct message_header *message_header_in(const struct pool_buffer *buffer) {
  return (void *)(buffer->data + HEADER_OFFSET);
}

static inline char *message_payload_in(const struct pool_buffer *buffer) {
  return buffer->data + PAYLOAD_OFFSET;
}

/* A message that this process is receiving or has received. */
struct incoming {
  struct pool_buffer buffer;
  struct fabric_op op;
  struct ofi_peer *writer; /* of a slot that is granted and not yet written; otherwise NULL */
  uint32_t sequence;
  struct receive_buffer received;
};

#endif
