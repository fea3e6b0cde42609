#include "net/packet.h"

#include "base/system.h"

#include <stdlib.h>

/* malloc would return large blocks to the kernel and fault them in again for each frame. */
#define LARGE_PAYLOAD (PACKET_MAX_BYTES / 2)
#define SPARE_LIMIT 16

static struct receive_buffer *spares[SPARE_LIMIT];
static int spare_count;

struct receive_buffer *receive_buffer_create(const struct packet *packet) {
  bool large = packet->bytes >= LARGE_PAYLOAD;
  struct receive_buffer *buffer =
      large && spare_count ? spares[--spare_count]
                           : malloc(sizeof *buffer + (large ? PACKET_MAX_BYTES : packet->bytes));
  if (buffer)
    *buffer = (struct receive_buffer){.packet = *packet, .descriptor = -1};
  return buffer;
}

void receive_buffer_free(struct receive_buffer *buffer) {
  descriptor_close(&buffer->descriptor);
  if (buffer->filling)
    buffer->abandoned = true;
  else if (buffer->packet.bytes >= LARGE_PAYLOAD && spare_count < SPARE_LIMIT)
    spares[spare_count++] = buffer;
  else
    free(buffer);
}

void receive_buffer_trim(void) {
  while (spare_count)
    free(spares[--spare_count]);
}
