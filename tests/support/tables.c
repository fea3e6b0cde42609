#include "support/tables.h"

#include "base/lock.h"
#include "comm/comm.h"
#include "p2p/p2p.h"
#include "transport/output_stores.h"
#include "transport/registry.h"
#include "transport/shm/ring.h"

#include <stdlib.h>
#include <string.h>

#define LARGEST_SIZE (1 * MIB)

const char *table_fabric(void) {
  return getenv("TEST_FABRIC");
}

const char *table_transport(int index) {
  for (int i = 0; i < TRANSPORT_COUNT; i++)
    if ((transports[i] == &ofi_transport) == (table_fabric() != NULL) && index-- == 0)
      return transports[i]->name;
  return NULL;
}

const char *table_algorithm(const char *collective, int index) {
  const struct algorithm *const *algorithm = algorithm_table[collective_named(collective)];
  while (*algorithm && index-- > 0)
    algorithm++;
  return *algorithm ? (*algorithm)->name : NULL;
}

struct thresholds {
  size_t *bytes;
  int count, capacity;
};

static void add(struct thresholds *thresholds, size_t bytes) {
  for (int i = 0; i < thresholds->count; i++)
    if (thresholds->bytes[i] == bytes)
      return;
  if (thresholds->count == thresholds->capacity)
    abort();
  thresholds->bytes[thresholds->count++] = bytes;
}

static struct call chosen_for(struct selector *selector, enum collective collective, size_t bytes) {
  struct call call = {.signature.collective = collective,
                      .input_blocks.longest = bytes,
                      .element_size = 1,
                      .accumulator_size = 1};
  selector_choose(selector, &call);
  return call;
}

/* Adds the chunk size of each algorithm that the communicator chooses, and the largest size at
 * which it chooses it, which is found by bisection. */
static void add_choices(struct thresholds *thresholds, enum collective collective,
                        ecclComm_t comm) {
  /* A copy, so that the communicator's own cache of choices stays as it is. */
  struct selector selector = comm->selector;
  for (size_t low = 0; low < LARGEST_SIZE; low++) {
    struct call first = chosen_for(&selector, collective, low);
    add(thresholds, first.chunk);
    for (size_t high = LARGEST_SIZE; low < high;) {
      size_t middle = high - (high - low) / 2;
      if (chosen_for(&selector, collective, middle).planner == first.planner)
        low = middle;
      else
        high = middle - 1;
    }
    if (low < LARGEST_SIZE)
      add(thresholds, low);
  }
}

static int compare_sizes(const void *a, const void *b) {
  return (*(const size_t *)a > *(const size_t *)b) - (*(const size_t *)a < *(const size_t *)b);
}

int table_thresholds(const char *collective, ecclComm_t comm, size_t *bytes, int capacity) {
  struct thresholds thresholds = {bytes, 0, capacity};
  add(&thresholds, ring_inline_bytes((struct ring_view){.cell_bytes = LONG_CELL_BYTES}));
  add(&thresholds, LOCKED_WORK_MAX_BYTES);
  add(&thresholds, 32 * KIB); /* on some processors, the least for a slot of shared memory */
  add(&thresholds, 64 * KIB); /* the most for a cached plan */
  if (strcmp(collective, "send") == 0) {
    add(&thresholds, EAGER_MAX_BYTES);
    add(&thresholds, FRAME_MAX_BYTES);
    add(&thresholds, 2 * FRAME_MAX_BYTES);
    add(&thresholds, link_window(&shm_transport.link, 2));
  } else {
    add_choices(&thresholds, collective_named(collective), comm);
  }
  qsort(bytes, (size_t)thresholds.count, sizeof *bytes, compare_sizes);
  return thresholds.count;
}

size_t table_nontemporal_bytes(ecclComm_t comm) {
  const struct link_model *local = &comm->selector.topology.local_link;
  return OUTPUT_NEVER_CACHED * local->nontemporal_bytes;
}

int table_stripes(ecclComm_t comm) {
  return comm->selector.stripes;
}

int table_arena(ecclComm_t comm) {
  return arena_number(comm_shared_arena(comm->context->shared));
}

int table_outstanding(ecclComm_t comm) {
  library_lock();
  int count = comm->context->outstanding;
  library_unlock();
  return count;
}

const char *table_hierarchy(ecclComm_t comm) {
  static char text[HIERARCHY_TEXT_SIZE];
  return hierarchy_text(&comm->selector.topology.hierarchy, text);
}

size_t table_queued_for_matching(ecclComm_t comm) {
  library_lock();
  size_t count = comm->context->shared->p2p->queues.last_number;
  library_unlock();
  return count;
}
