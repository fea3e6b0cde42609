/* The memory that a stream's failed calls were to write. A later call on the stream must not send
 * it: its communicator may be another, whose ranks would get a wrong result with ecclSuccess.
 * Called with the library lock. */
#ifndef ECCL_STREAM_FAILED_OUTPUTS_H
#define ECCL_STREAM_FAILED_OUTPUTS_H

#include "stream/operation.h"

/* Starts as zeros. */
struct failed_outputs {
  int count;
  struct extent extents[8]; /* the last grows to cover any further ones */
};

/* A call that succeeds makes its output good again. */
void failed_outputs_update(struct failed_outputs *memory, const struct operation *operation,
                           bool has_failed);
void failed_outputs_merge(struct failed_outputs *memory, const struct failed_outputs *other);
bool failed_outputs_are_read(const struct failed_outputs *memory,
                             const struct operation *operation);

#endif
