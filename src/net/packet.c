#include "net/packet.h"

#include "base/system.h"

#include <stdlib.h>

/* malloc would return large blocks to the kernel and fault them in again for each frame. */
#define LARGE_PAYLOAD (FRAME_MAX_BYTES / 2)
#define SPARE_LIMIT 16

static struct delivery *spares[SPARE_LIMIT];
static int spare_count;

struct delivery *delivery_create(const struct packet *packet) {
  bool large = packet->bytes >= LARGE_PAYLOAD;
  struct delivery *delivery =
      large && spare_count ? spares[--spare_count]
                           : malloc(sizeof *delivery + (large ? FRAME_MAX_BYTES : packet->bytes));
  if (delivery)
    *delivery = (struct delivery){.packet = *packet, .descriptor = -1};
  return delivery;
}

void delivery_free(struct delivery *delivery) {
  descriptor_close(&delivery->descriptor);
  if (delivery->filling)
    delivery->abandoned = true;
  else if (delivery->packet.bytes >= LARGE_PAYLOAD && spare_count < SPARE_LIMIT)
    spares[spare_count++] = delivery;
  else
    free(delivery);
}

void delivery_trim(void) {
  while (spare_count)
    free(spares[--spare_count]);
}
