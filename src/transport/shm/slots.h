/* A slot is a buffer for one payload between two processes, in the shared memory of either. It
 * belongs to the process that read it last, which has it in its cache and uses it for its next
 * send. An exchange therefore moves each cache line between the cores once, where the pool would
 * move it there and back.
 *
 * This is the list of the slots that one arena owns for one peer, which all its communicators
 * share. Only the other files of shm/ call it. A list belongs to its arena's lock, but creating a
 * slot needs the library lock or a widened one. */
#ifndef ECCL_TRANSPORT_SHM_SLOTS_H
#define ECCL_TRANSPORT_SHM_SLOTS_H

#include "base/arena.h"
#include "transport/shm/ring.h"

/* That one arena creates for one peer, and that all arenas do together. */
#define MAX_SLOTS_PER_PEER 8
#define MAX_SLOTS_IN_MEMORY 256

struct slot {
  uint32_t kind;  /* LOCATION_WRITERS_SLOT if it is in this process's memory */
  uint32_t bytes; /* of the payload that this process read there */
  uint64_t offset;
};

struct slots {
  const struct arena *arena;
  struct slots *next; /* of the same peer */
  int created, count;
  int probes, quick_probes;
  struct slot owned[2 * MAX_SLOTS_PER_PEER]; /* oldest first */
};

/* The size of the memory for the slots that this process creates for one peer. */
size_t slots_memory_bytes(void);
/* Whether the arena may create another slot for a peer that is one of so many readers. */
bool slots_may_create(const struct slots *slots, int readers);
/* `number` counts the slots in that memory. */
void slots_create(struct slots *slots, int number);
/* The peer is gone, so its slots no longer count towards the arena's limit. */
void slots_close(struct slots *slots);

/* The slot is never used again if the list is full or NULL. */
void slots_keep(struct slots *slots, struct slot slot);
/* There must be one. */
struct slot slots_take(struct slots *slots, size_t bytes);

/* On some processors, a core gives up a cache line when another core reads it. On others it keeps a
 * copy, and invalidating that costs a short payload more than a slot saves. So the first slots that
 * arrive are written to at once, to see whether that waits for the other core. */
enum { SLOT_PROBES = 24, ENOUGH_QUICK_PROBES = 3 };

static inline bool slots_need_probe(const struct slots *slots) {
  return slots->probes < SLOT_PROBES && slots->quick_probes < ENOUGH_QUICK_PROBES;
}

/* Overwrites a payload that has just been read. */
void slots_probe(struct slots *slots, char *payload, size_t bytes);

static inline bool slots_suit_short_payloads(const struct slots *slots) {
  return slots->probes < SLOT_PROBES || slots->quick_probes == ENOUGH_QUICK_PROBES;
}

static inline bool location_is_slot(uint32_t kind) {
  return kind == LOCATION_WRITERS_SLOT || kind == LOCATION_READERS_SLOT;
}

#endif
