#include "base/nontemporal.h"

#include "base/lock.h"

/* Far enough ahead to hide the latency of a distant core's cache. */
#define PREFETCH_BYTES (4 * KIB)

void nontemporal_copy(void *to, const void *from, size_t bytes) {
  char *target = to;
  const char *source = from;
  size_t done = size_min(-(uintptr_t)to % CACHE_LINE, bytes);
  struct arena *suspended = library_suspend();
  memcpy(target, source, done);
  for (; done + CACHE_LINE <= bytes; done += CACHE_LINE) {
    __builtin_prefetch(source + size_min(done + PREFETCH_BYTES, bytes - 1));
#pragma GCC unroll 4
    for (size_t offset = 0; offset < CACHE_LINE; offset += NONTEMPORAL_UNIT) {
      nontemporal_unit value;
      memcpy(&value, source + done + offset, sizeof value);
      nontemporal_store(target + done + offset, value);
    }
  }
  memcpy(target + done, source + done, bytes - done);
  nontemporal_fence();
  library_resume(suspended);
}
