/* The input is a coded frame from a peer. Random bytes seldom get far into zstd, so it may also be
 * values that are coded here, with changes to the result. */
#include "base/lock.h"
#include "fuzz/input.h"
#include "reduce/type.h"
#include "transport/tcp/coder.h"
#include "transport/tcp/planes.h"

#include <sys/mman.h>

/* Returns `bytes` that end at a page which cannot be touched. Unlike AddressSanitizer, that also
 * catches zstd and the kernels, which are not instrumented. */
static char *guarded(char **region, size_t bytes) {
  enum { GUARD_BYTES = 64 * KIB };
  if (!*region) {
    *region =
        mmap(NULL, FRAME_MAX_BYTES + GUARD_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    INSIST(*region != MAP_FAILED && !mprotect(*region, FRAME_MAX_BYTES, PROT_READ | PROT_WRITE));
  }
  return *region + FRAME_MAX_BYTES - size_min(bytes, FRAME_MAX_BYTES);
}

/* Returns the values, or NULL. */
static const char *decode(struct coder *coder, const struct packet *packet, const char *coded) {
  static char *regions[2];
  char *payload = memcpy(guarded(&regions[0], packet->bytes), coded, packet->bytes);
  char *values = guarded(&regions[1], packet->decoded_bytes);
  return coder_decode(coder, packet, payload, values) ? values : NULL;
}

static void decode_changed(struct coder *coder, struct packet packet, struct input *input) {
  static const uint8_t types[] = {ecclFloat32, ecclBfloat16, ecclFloat16, ecclFloat64, ecclUint8};
  static char values[UINT16_MAX];
  static char coded[UINT16_MAX];
  enum coding coding = packet.coding == CODING_QUANTIZED ? CODING_QUANTIZED : CODING_PLANES;
  size_t bytes = packet.decoded_bytes % (8 * KIB) / 8 * 8;
  struct outgoing_frame send = {.frame.bytes = (uint32_t)bytes, .payload = values};
  send.type = types[take_byte(input) % (coding == CODING_QUANTIZED ? 3 : ARRAY_LENGTH(types))];
  uint8_t mask = take_byte(input);
  for (size_t i = 0; i < bytes; i++)
    values[i] = (char)(hash_word(mask, i) >> 56 & mask);
  packet = (struct packet){.bytes = (uint32_t)bytes};
  const void *payload = coder_encode(coder, coding, &send, &packet);
  if (!packet.coding)
    return;
  const char *decoded = decode(coder, &packet, payload);
  INSIST(decoded && (coding == CODING_QUANTIZED || !memcmp(decoded, values, bytes)));
  memcpy(coded, payload, packet.bytes);
  for (int changes = take_byte(input) % 4; changes >= 0; changes--) {
    uint16_t offset = 0;
    take(input, &offset, 1 + take_byte(input) % 2);
    coded[offset % packet.bytes] = (char)take_byte(input);
  }
  decode(coder, &packet, coded);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  struct input input = {data, size};
  uint8_t choice = take_byte(&input);
  struct packet packet = {.coding = choice % 4};
  take(&input, &packet.decoded_bytes, 1 + choice / 4 % 3);
  library_lock();
  struct coder *coder = coder_acquire();
  INSIST(coder && planes_load());
  if (choice < 128) {
    packet.bytes = (uint32_t)size_min(input.left, FRAME_MAX_BYTES);
    decode(coder, &packet, (const char *)data + size - input.left);
  } else {
    decode_changed(coder, packet, &input);
  }
  coder_release(coder);
  library_unlock();
  return 0;
}
