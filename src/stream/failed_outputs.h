/* The memory that a stream's failed calls were to write. A later call on the stream must not read
 * it: that call may be on another communicator, whose ranks would get a wrong result with
 * ecclSuccess. Streams, jobs and event records each have such a set, under the library lock. */
#ifndef ECCL_STREAM_FAILED_OUTPUTS_H
#define ECCL_STREAM_FAILED_OUTPUTS_H

#include "stream/operation.h"

/* A count of 0 makes it empty. */
struct failed_outputs {
  int count;
  struct extent extents[8]; /* when all are in use, the last extent grows to cover new ones */
};

/* Adds the outputs of an operation that has failed. A success makes its outputs valid again. */
void failed_outputs_update(struct failed_outputs *set, const struct operation *operation,
                           bool has_failed);
void failed_outputs_merge(struct failed_outputs *set, const struct failed_outputs *other);
/* Whether an input of the operation overlaps the set. */
bool failed_outputs_are_read(const struct failed_outputs *set, const struct operation *operation);

#endif
