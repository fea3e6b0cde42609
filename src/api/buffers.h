/* Checks on the buffers of a call. */
#ifndef ECCL_API_BUFFERS_H
#define ECCL_API_BUFFERS_H

#include "core/call.h"

/* One side of a call, as the caller gave it. */
struct buffer {
  const char *name;
  const void *data;
  int block_count; /* 1, or the number of ranks; 0 if this rank does not use it */
  size_t count;    /* of each block, unless it is uneven */
  bool is_uneven;
  const size_t *counts, *offsets;
};

ecclResult_t buffer_check_type(ecclDataType_t type, size_t *element_size, struct error *error);

/* Fills in `blocks`, and the end of the last of them in bytes. */
ecclResult_t buffer_measure(const struct buffer *buffer, size_t element_size, struct blocks *blocks,
                            size_t *extent, struct error *error);

/* Something to point at in place of a buffer that is NULL, as it is empty or unused. */
void *buffer_address(const void *data);

/* Sets the call's buffers and blocks. They must be apart, or in place. */
ecclResult_t buffers_attach(const struct buffer *input, const struct buffer *output,
                            struct call *call, struct error *error);

#endif
