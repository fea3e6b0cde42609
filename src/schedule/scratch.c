#include "schedule/scratch.h"

#include "schedule/plan.h"
#include "transport/link_model.h"

#include <stdlib.h>

/* A free buffer starts with the address of the next. */
struct free_scratch {
  struct free_scratch *next;
};

static struct free_scratch *first_free;

char *scratch_acquire(void) {
  struct free_scratch *scratch = first_free;
  if (!scratch)
    return aligned_alloc(CACHE_LINE, SCRATCH_BYTES);
  first_free = scratch->next;
  return (char *)scratch;
}

void scratch_release(char **scratch) {
  struct free_scratch *released = (void *)*scratch;
  if (!released)
    return;
  released->next = first_free;
  first_free = released;
  *scratch = NULL;
}

void scratch_trim(void) {
  while (first_free)
    free(scratch_acquire());
}
