/* Codes a frame of floats in fewer bytes, and decodes it. A coded payload is the values' type as
 * one byte, and then the format of its coding.
 *
 * Called by transport/tcp/tcp.c with the library lock, which it releases while it works. The lock
 * guards the pool of coders, and a coder belongs to the thread that has acquired it. */
#ifndef ECCL_TRANSPORT_TCP_CODER_H
#define ECCL_TRANSPORT_TCP_CODER_H

#include "transport/transport.h"

/* The values of `coding` in struct packet. */
enum coding {
  CODING_NONE,
  CODING_PLANES,   /* without loss; see transport/tcp/planes.h */
  CODING_QUANTIZED /* in 8 bits; see reduce/quantized.h */
};

struct coder;

/* Returns NULL if memory runs out. */
struct coder *coder_acquire(void);
/* Takes NULL too. */
void coder_release(struct coder *coder);
/* Frees the pool. */
void coder_trim(void);

/* Returns the payload to send, and updates the frame's packet to describe it. That is the frame's
 * own payload unless the coded one is shorter. A frame for several peers is coded only once. */
const void *coder_encode(struct coder *coder, enum coding coding, struct outgoing_frame *send,
                         struct packet *packet);
/* Writes the packet's `decoded_bytes` to `to`. Returns false and sets errno if it fails, to EBADMSG
 * if the packet is malformed. */
bool coder_decode(struct coder *coder, const struct packet *packet, const char *payload, void *to);

#endif
