/* Checks the buffers of a collective, send or receive. The entry points in api/ call it without the
 * library lock, and it has no state. */
#ifndef ECCL_API_BUFFERS_H
#define ECCL_API_BUFFERS_H

#include "core/call.h"

/* No machine holds more elements, and the bound keeps later arithmetic from overflowing. */
#define BUFFER_MAX_COUNT (((size_t)1 << SIGNATURE_COUNT_BITS) - 1)

/* One buffer of a call, as the caller gave it. */
struct buffer {
  const char *name;
  const void *data;
  int block_count; /* 1, or the number of ranks; 0 if this rank does not use it */
  size_t count;    /* of each block, unless it is uneven */
  bool is_uneven;
  const size_t *counts, *offsets;
};

ecclResult_t buffer_check_type(ecclDataType_t type, size_t *element_size, struct error *error);

/* Fails unless a buffer at `data` could hold `count` elements. */
ecclResult_t buffer_check_count(const char *name, const void *data, size_t count,
                                struct error *error);

/* Returns `data`, or a dummy address if it is NULL, as an empty or unused buffer may be. */
static inline void *buffer_address(const void *data) {
  static char nothing;
  return data ? (void *)data : &nothing;
}

/* Makes the buffer count in items of `width` elements. An uneven one gets its new counts and
 * offsets in `*arrays`, which the caller frees. */
ecclResult_t buffer_count_in_items(struct buffer *buffer, size_t width, size_t **arrays,
                                   struct error *error);

/* Sets the call's buffers and blocks. The buffers may overlap only as in an in-place call. */
ecclResult_t buffers_attach(const struct buffer *input, const struct buffer *output,
                            struct call *call, struct error *error);

#endif
