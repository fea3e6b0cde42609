#include "schedule/scratch.h"

#include "base/lock.h"
#include "schedule/plan.h"
#include "transport/link_model.h"

#include <stdlib.h>

/* A free buffer starts with the address of the next. */
struct free_scratch {
  struct free_scratch *next;
};

static struct { _Alignas(SHARING_DISTANCE) struct free_scratch *first; } free_lists[MAX_ARENAS];

char *scratch_acquire(const struct arena *arena) {
  ASSERT_ARENA_LOCKED(arena);
  struct free_scratch **first = &free_lists[arena_number(arena)].first;
  struct free_scratch *scratch = *first;
  if (!scratch)
    return aligned_alloc(CACHE_LINE, SCRATCH_BYTES);
  *first = scratch->next;
  return (char *)scratch;
}

void scratch_release(const struct arena *arena, char **scratch) {
  struct free_scratch *released = (void *)*scratch;
  if (!released)
    return;
  ASSERT_ARENA_LOCKED(arena);
  struct free_scratch **first = &free_lists[arena_number(arena)].first;
  released->next = *first;
  *first = released;
  *scratch = NULL;
}

void scratch_trim(void) {
  for (int number = 0; number < MAX_ARENAS; number++)
    while (free_lists[number].first)
      free(scratch_acquire(&arenas[number]));
}
