#include "net/packet.h"

#include "base/system.h"

#include <stdlib.h>

/* Large buffers are pooled, because malloc would return them to the kernel and fault them in again
 * for each frame. */
#define LARGE_PAYLOAD (PACKET_MAX_BYTES / 2)
#define POOL_CAPACITY 64

static struct receive_buffer *pool[POOL_CAPACITY];
static int pool_count;

struct receive_buffer *receive_buffer_create(const struct packet *packet) {
  bool large = packet->kind == PACKET_FRAME && packet->bytes >= LARGE_PAYLOAD;
  struct receive_buffer *buffer =
      large && pool_count ? pool[--pool_count]
                          : malloc(sizeof *buffer + (large ? PACKET_MAX_BYTES : packet->bytes));
  if (buffer)
    *buffer = (struct receive_buffer){.packet = *packet, .descriptor = -1, .is_pooled = large};
  return buffer;
}

void receive_buffer_free(struct receive_buffer *buffer) {
  descriptor_close(&buffer->descriptor);
  if (buffer->is_being_received)
    buffer->is_orphaned = true;
  else if (buffer->is_pooled && pool_count < POOL_CAPACITY)
    pool[pool_count++] = buffer;
  else
    free(buffer);
}

void receive_buffer_trim(void) {
  while (pool_count)
    free(pool[--pool_count]);
}
