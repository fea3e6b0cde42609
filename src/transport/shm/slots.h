/* A slot is a buffer for one payload between two processes, in the shared memory of either. It
 * belongs to the process that read it last, which has it in its cache and uses it for its next
 * send. An exchange therefore moves each cache line between the cores once, where the pool would
 * move it there and back.
 *
 * This is one process's list of the slots that it owns for one peer, which all their communicators
 * share. Only the other files of shm/ call it. Its state belongs to the library lock. */
#ifndef ECCL_TRANSPORT_SHM_SLOTS_H
#define ECCL_TRANSPORT_SHM_SLOTS_H

#include "transport/shm/ring.h"

/* That one process creates for one peer. */
#define MAX_SLOTS_PER_PEER 8

struct slot {
  uint32_t kind;  /* LOCATION_WRITERS_SLOT if it is in this process's memory */
  uint32_t bytes; /* of the payload that this process read there */
  uint64_t offset;
};

/* Starts as zeros. */
struct slots {
  int created, count;
  struct slot owned[2 * MAX_SLOTS_PER_PEER]; /* oldest first */
};

/* The size of the memory for the slots that this process creates for one peer. */
size_t slots_memory_bytes(void);
/* Whether this process may create another slot for a peer that is one of so many readers. */
bool slots_may_create(const struct slots *slots, int readers);
void slots_create(struct slots *slots);
/* The peer is gone, so its slots no longer count towards the process's limit. */
void slots_close(struct slots *slots);

void slots_keep(struct slots *slots, struct slot slot);
/* There must be one. */
struct slot slots_take(struct slots *slots, size_t bytes);

static inline bool location_is_slot(uint32_t kind) {
  return kind == LOCATION_WRITERS_SLOT || kind == LOCATION_READERS_SLOT;
}

#endif
