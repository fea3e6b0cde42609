#include "transport/tcp/coder.h"

#include "base/lock.h"
#include "reduce/reduce.h"
#include "transport/tcp/planes.h"

#include <errno.h>
#include <stdlib.h>

struct coder {
  struct planes_workspace workspace;
  struct coder *next; /* in the pool */
  uint64_t serial;    /* of the frame in `coded` */
  size_t coded_bytes;
  char coded[1 + QUANTIZED_MAX_BYTES(FRAME_MAX_BYTES)];
};

_Static_assert(PLANES_MAX_BYTES(FRAME_MAX_BYTES) <= QUANTIZED_MAX_BYTES(FRAME_MAX_BYTES),
               "either coding fits");

static struct coder *pool;
static uint64_t last_serial;

struct coder *coder_acquire(void) {
  ASSERT_LOCKED();
  struct coder *coder = pool;
  if (coder) {
    pool = coder->next;
  } else if ((coder = aligned_alloc(_Alignof(struct coder), sizeof *coder))) {
    coder->workspace.compressor = NULL;
    coder->workspace.decompressor = NULL;
    coder->serial = 0;
  }
  return coder;
}

void coder_release(struct coder *coder) {
  if (!coder)
    return;
  coder->next = pool;
  pool = coder;
}

void coder_trim(void) {
  while (pool) {
    struct coder *coder = coder_acquire();
    planes_free(&coder->workspace);
    free(coder);
  }
}

/* The planes of 8-byte words keep the exponents of narrower floats apart too, so they suit bytes of
 * unknown type. */
static size_t plane_count(ecclDataType_t type) {
  return type_float_size(type) ? type_float_size(type) : MAX_PLANES;
}

static size_t encode(struct coder *coder, enum coding coding, const struct outgoing_frame *send) {
  ecclDataType_t type = (ecclDataType_t)send->type;
  size_t bytes = send->frame.bytes;
  coder->coded[0] = (char)type;
  if (coding == CODING_QUANTIZED)
    return 1 + reduce_quantize(type, coder->coded + 1, send->payload, bytes / type_size(type));
  size_t coded_bytes =
      planes_encode(&coder->workspace, plane_count(type), coder->coded + 1, send->payload, bytes);
  return coded_bytes ? 1 + coded_bytes : bytes;
}

const void *coder_encode(struct coder *coder, enum coding coding, struct outgoing_frame *send,
                         struct packet *packet) {
  if (!coder->serial || coder->serial != send->state.coded_as) {
    coder->serial = send->state.coded_as = ++last_serial;
    library_unlock();
    coder->coded_bytes = encode(coder, coding, send);
    library_lock();
  }
  if (coder->coded_bytes >= packet->bytes)
    return send->payload;
  packet->coding = (uint8_t)coding;
  packet->decoded_bytes = packet->bytes;
  packet->bytes = (uint32_t)coder->coded_bytes;
  return coder->coded;
}

bool coder_decode(struct coder *coder, const struct packet *packet, const char *payload, void *to) {
  errno = EBADMSG;
  if (!packet->bytes || packet->decoded_bytes > FRAME_MAX_BYTES)
    return false;
  ecclDataType_t type = (ecclDataType_t)(uint8_t)payload[0];
  size_t bytes = packet->decoded_bytes;
  bool has_planes = packet->coding == CODING_PLANES && planes_load();
  errno = EBADMSG;
  if (!has_planes && (packet->coding != CODING_QUANTIZED || !type_can_be_quantized(type) ||
                      bytes % type_size(type)))
    return false;
  library_unlock();
  errno = EBADMSG;
  bool is_decoded = has_planes ? planes_decode(&coder->workspace, plane_count(type), to, bytes,
                                               payload + 1, packet->bytes - 1)
                               : reduce_dequantize(type, to, bytes / type_size(type), payload + 1,
                                                   packet->bytes - 1);
  library_lock();
  return is_decoded;
}
