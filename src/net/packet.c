#include "net/packet.h"

#include "base/system.h"

#include <stdlib.h>
#include <sys/mman.h>

/* Large buffers are pooled, because malloc would return them to the kernel and fault them in again
 * for each frame. */
#define LARGE_PAYLOAD (PACKET_MAX_BYTES / 2)

static struct {
  struct receive_buffer *first;
  size_t count, least_count; /* the latter since the last trim */
} pool;

static struct receive_buffer *take_from_pool(void) {
  struct receive_buffer *buffer = pool.first;
  pool.first = buffer->next;
  pool.least_count = size_min(pool.least_count, --pool.count);
  return buffer;
}

static void put_in_pool(struct receive_buffer *buffer) {
  buffer->next = pool.first;
  pool.first = buffer;
  pool.count++;
}

static void free_short(struct receive_buffer *buffer) {
  free(buffer);
}

struct receive_buffer *receive_buffer_create(const struct packet *packet) {
  bool large = packet->kind == PACKET_FRAME && packet->bytes >= LARGE_PAYLOAD;
  struct receive_buffer *buffer =
      large && pool.first ? take_from_pool()
                          : malloc(sizeof *buffer + (large ? PACKET_MAX_BYTES : packet->bytes));
  if (buffer)
    *buffer = (struct receive_buffer){.packet = *packet,
                                      .descriptor = -1,
                                      .payload = (char *)(buffer + 1),
                                      .release = large ? put_in_pool : free_short};
  return buffer;
}

void receive_buffer_free(struct receive_buffer *buffer) {
  descriptor_close(&buffer->descriptor);
  if (buffer->is_being_received)
    buffer->is_orphaned = true;
  else
    buffer->release(buffer);
}

void receive_buffer_trim(bool frees_all) {
  for (size_t left = frees_all ? pool.count : pool.least_count; left > 0; left--) {
    struct receive_buffer *buffer = take_from_pool();
    /* free would keep the pages unless they are at the end of the heap. */
    pages_advise(buffer->payload, PACKET_MAX_BYTES, MADV_DONTNEED);
    free(buffer);
  }
  pool.least_count = pool.count;
}
