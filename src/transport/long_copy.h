/* Copies of payloads, for the transports and the steps of plans. It has no state. */
#ifndef ECCL_TRANSPORT_LONG_COPY_H
#define ECCL_TRANSPORT_LONG_COPY_H

#include "base/lock.h"
#include "reduce/reduce.h"

/* library_copy for data that another core wrote last, or that bypasses the cache. */
static inline void long_copy(void *to, const void *from, size_t bytes, bool nontemporal) {
  if (!library_should_unlock_for(bytes)) {
    memcpy(to, from, bytes);
    return;
  }
  struct arena *suspended = library_suspend();
  reduce_copy(to, from, bytes, nontemporal);
  library_resume(suspended);
}

#endif
