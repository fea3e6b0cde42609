/* Decides whether a call's output is written with non-temporal stores (base/nontemporal.h), for the
 * selector and for messages. Ranks may decide differently, since it changes no result. It needs no
 * lock. */
#ifndef ECCL_TRANSPORT_OUTPUT_STORES_H
#define ECCL_TRANSPORT_OUTPUT_STORES_H

#include "transport/link_model.h"

/* An output of this many times `nontemporal_bytes` always bypasses the cache. */
#define OUTPUT_NEVER_CACHED 4

/* Takes a few milliseconds the first time. */
bool last_cache_is_fast(const struct link_model *local);

static inline bool output_bypasses_cache(const struct link_model *local, size_t bytes) {
  return bytes >= local->nontemporal_bytes &&
         (bytes >= OUTPUT_NEVER_CACHED * local->nontemporal_bytes || !last_cache_is_fast(local));
}

#endif
