/* Sends packets to another process over the fabric, in order, as ofi/message.h describes. The
 * channels of all communicators call this. Its state belongs to the library lock, which nothing
 * here releases. */
#ifndef ECCL_TRANSPORT_OFI_SEND_H
#define ECCL_TRANSPORT_OFI_SEND_H

#include "transport/ofi/peer.h"

/* Something that keeps a channel's frame from being done. */
struct pending_send {
  struct list link;
  uint64_t number;
  bool completes_out_of_order;
};

struct outgoing {
  struct pool_buffer buffer;
  struct fabric_op op;
  struct ofi_peer *peer;
  size_t bytes;
  bool is_write;
  struct grant slot; /* of a write */
  struct pending_send pending_send;
};

ecclResult_t ofi_send_open(struct error *error);
void ofi_send_close(void);

/* Takes a buffer for a payload, and a slot if it needs one. Returns NULL if the caller must wait,
 * which it need not do for the peer to consume anything. */
struct outgoing *ofi_send_reserve(struct ofi_peer *peer, size_t bytes);
void ofi_send_cancel(struct outgoing *message);
/* Sends or queues the message, whose payload has been written. Unless `before` is NULL, a
 * pending_send with this `number` is in a list, in front of `before`, until it completes. */
void ofi_send_commit(struct outgoing *message, const struct packet *packet, struct list *before,
                     uint64_t number);

/* Likewise for a short packet, which is copied and does not wait for room. */
void ofi_send_control(struct ofi_peer *peer, const struct packet *packet, const void *payload,
                      struct list *before, uint64_t number);
/* A write can complete here and still fail at its target. This follows the last write with a
 * message, which then comes before its turn. */
void ofi_send_confirm(struct ofi_peer *peer);

/* Takes a PACKET_OFI_GRANT. Returns false if it is malformed. */
bool ofi_send_add_grants(struct ofi_peer *peer, const struct receive_buffer *buffer);
/* Gives all slots but one back to the peer. */
void ofi_send_return_grants(struct ofi_peer *peer);

/* Posts the messages that have been waiting. Returns whether some still wait. */
bool ofi_send_retry(void);

#endif
