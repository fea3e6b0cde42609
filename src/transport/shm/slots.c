#include "transport/shm/slots.h"

#include "base/clock.h"
#include "base/fork.h"

/* Slots help only while they stay in the cache. So an arena has few in all, and a channel that is
 * one of many gets few. */
#define MAX_SLOTS_IN_ARENA 32
#define MIN_SLOTS_PER_PEER 2

/* A payload may start anywhere in its first cache line. */
#define SLOT_BYTES (FRAME_MAX_BYTES + SHARING_DISTANCE)
/* Large buffers tend to start at a page boundary, and a copy is slower when its source and
 * destination have the same offset in their pages. */
#define FIRST_OFFSET (2 * KIB)

static int created_in_arena[MAX_ARENAS];

AFTER_FORK_IN_CHILD() {
  memset(created_in_arena, 0, sizeof created_in_arena);
}

size_t slots_memory_bytes(void) {
  return FIRST_OFFSET + MAX_SLOTS_IN_MEMORY * SLOT_BYTES;
}

bool slots_may_create(const struct slots *slots, int readers) {
  return created_in_arena[arena_number(slots->arena)] < MAX_SLOTS_IN_ARENA &&
         readers <= MAX_SLOTS_PER_PEER &&
         (slots->created < MIN_SLOTS_PER_PEER ||
          (slots->created + 1) * readers <= MAX_SLOTS_PER_PEER);
}

void slots_create(struct slots *slots, int number) {
  size_t offset = FIRST_OFFSET + (size_t)number * SLOT_BYTES;
  slots->created++;
  slots_keep(slots, (struct slot){LOCATION_WRITERS_SLOT, .offset = offset});
  created_in_arena[arena_number(slots->arena)]++;
}

void slots_close(struct slots *slots) {
  created_in_arena[arena_number(slots->arena)] -= slots->created;
}

void slots_keep(struct slots *slots, struct slot slot) {
  if (slots && slots->count < (int)ARRAY_LENGTH(slots->owned))
    slots->owned[slots->count++] = slot;
}

/* The best slot is the newest that last held as many bytes, because the lines beyond a shorter
 * payload are still in the peer's cache. */
struct slot slots_take(struct slots *slots, size_t bytes) {
  int last = --slots->count;
  int index = last;
  while (index >= 0 && slots->owned[index].bytes != bytes)
    index--;
  struct slot slot = slots->owned[index < 0 ? last : index];
  for (; index >= 0 && index < last; index++)
    slots->owned[index] = slots->owned[index + 1];
  return slot;
}

static int64_t time_to_write(char *start, size_t bytes) {
  int64_t before = clock_now();
  for (size_t offset = 0; offset < bytes; offset += CACHE_LINE)
    ((volatile char *)start)[offset] = 0;
  atomic_thread_fence(memory_order_seq_cst);
  return clock_now() - before;
}

/* The second write finds the lines in this core's cache on any processor. Noise only makes a write
 * slower, so a few quick ones decide. */
void slots_probe(struct slots *slots, char *payload, size_t bytes) {
  size_t probed = size_min(bytes, 4 * KIB);
  int64_t first = time_to_write(payload + bytes - probed, probed);
  int64_t second = time_to_write(payload + bytes - probed, probed);
  slots->probes++;
  slots->quick_probes += 2 * first <= 3 * second;
}
