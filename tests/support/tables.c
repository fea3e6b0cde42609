#include "support/tables.h"

#include "base/lock.h"
#include "collectives/selector.h"
#include "p2p/p2p.h"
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

static enum collective collective_named(const char *name) {
  for (enum collective collective = 0; collective < COLLECTIVES; collective++)
    if (strcmp(collective_traits[collective].name, name) == 0)
      return collective;
  abort();
}

const char *table_algorithm(const char *collective, int index) {
  const struct algorithm *algorithm = algorithm_table[collective_named(collective)][index];
  return algorithm ? algorithm->name : NULL;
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

/* The last size of each choice, found by bisection, and the size of its chunks. */
static void add_choices(struct thresholds *thresholds, enum collective collective, int nranks,
                        int host_count, double oversubscription) {
  uint64_t hosts[MAX_RANKS];
  for (int rank = 0; rank < nranks; rank++)
    hosts[rank] = (uint64_t)(rank % host_count);
  struct selector selector = {0};
  if (!topology_init(&selector.topology, nranks, hosts, oversubscription,
                     (struct link_models){shm_transport.link, tcp_transport.link}))
    abort();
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
  topology_free(&selector.topology);
}

static int compare_sizes(const void *a, const void *b) {
  return (*(const size_t *)a > *(const size_t *)b) - (*(const size_t *)a < *(const size_t *)b);
}

int table_thresholds(const char *collective, int nranks, size_t *bytes, int capacity) {
  struct thresholds thresholds = {bytes, 0, capacity};
  add(&thresholds, CELL_INLINE_BYTES);
  add(&thresholds, LOCKED_WORK_MAX_BYTES);
  if (strcmp(collective, "send") == 0) {
    add(&thresholds, EAGER_MAX_BYTES);
    add(&thresholds, FRAME_MAX_BYTES);
    add(&thresholds, 2 * FRAME_MAX_BYTES);
    add(&thresholds, link_window(&shm_transport.link, 2));
  } else {
    struct settings settings = {0};
    struct host host;
    struct cpu_count cpu_count = {0};
    host_describe(&settings, &host);
    for (int rank = 0; rank < nranks; rank++)
      cpu_count_add(&cpu_count, &host);
    const int host_counts[] = {1, 2, nranks};
    for (size_t i = 0; i < ARRAY_LENGTH(host_counts); i++)
      add_choices(&thresholds, collective_named(collective), nranks, host_counts[i],
                  cpu_count_oversubscription(&cpu_count));
  }
  qsort(bytes, (size_t)thresholds.count, sizeof *bytes, compare_sizes);
  return thresholds.count;
}
