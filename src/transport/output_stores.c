/* On some processors a core writes to the last-level cache twice as fast as to memory, and an
 * output gains even if only a part of it stays there. On others, memory is the faster. */
#include "transport/output_stores.h"

#include "base/clock.h"
#include "reduce/reduce.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#define PIECE_BYTES (32 * KIB)
#define PASSES 3
/* Four times the second-level cache. Longer buffers give less steady times. */
#define MEASURED_CHUNKS 32

/* The first piece is the source. */
static int64_t shortest_fill_time(char *buffer, size_t bytes, bool is_nontemporal) {
  int64_t shortest = NEVER;
  for (int pass = 0; pass < PASSES; pass++) {
    int64_t start = clock_now();
    for (size_t done = PIECE_BYTES; done + PIECE_BYTES <= bytes; done += PIECE_BYTES)
      reduce_copy(buffer + done, buffer, PIECE_BYTES, is_nontemporal);
    shortest = clock_earlier(shortest, clock_now() - start);
  }
  return shortest;
}

static bool cache_is_clearly_faster(size_t bytes) {
  char *buffer =
      mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (buffer == MAP_FAILED)
    return false;
  memset(buffer, 1, PIECE_BYTES); /* some processors write zeros to memory faster */
  int64_t cached = shortest_fill_time(buffer, bytes, false);
  int64_t nontemporal = shortest_fill_time(buffer, bytes, true);
  munmap(buffer, bytes);
  return 5 * cached < 4 * nontemporal;
}

bool last_cache_is_fast(const struct link_model *local) {
  static _Atomic enum { UNKNOWN, SLOW, FAST } speed;
  if (speed == UNKNOWN)
    speed = cache_is_clearly_faster(MEASURED_CHUNKS * local->cached_chunk_bytes) ? FAST : SLOW;
  return speed == FAST;
}
