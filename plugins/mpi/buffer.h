/* A buffer as MPI describes it, and as the bytes that ECCL moves. */
#ifndef ECCL_MPI_BUFFER_H
#define ECCL_MPI_BUFFER_H

#include "datatype.h"

#include <stdint.h>

/* An array of int, or of the 64-bit integers of MPI's large-count calls. */
struct count_array {
  const void *values;
  bool is_large;
};

static inline int64_t count_array_at(struct count_array array, int index) {
  if (array.is_large)
    return ((const MPI_Count *)array.values)[index];
  return ((const int *)array.values)[index];
}

/* A call's arguments for one buffer. */
struct buffer_args {
  const void *base;
  MPI_Datatype type;
  int64_t count; /* of each block, unless they are uneven */
  bool is_uneven;
  struct count_array counts, displacements;
};

#define EVEN_BUFFER_ARGS(base, count, type)                                                        \
  (&(struct buffer_args){base, type, count, false, {0}, {0}})
#define UNEVEN_BUFFER_ARGS(base, counts, displacements, type)                                      \
  (&(struct buffer_args){base, type, 0, true, counts, displacements})

/* Zeros are a buffer that this rank does not use. */
struct buffer {
  char *data;
  size_t block_bytes;
  size_t *counts, *offsets; /* of uneven blocks, in bytes */

  const struct buffer_args *args;
  struct datatype datatype;
  int blocks;
  size_t extent;       /* from `data` to the end of the last block; 0 if it is staged */
  size_t staged_bytes; /* if not 0, `data` is a copy without gaps, once it is allocated */
};

/* False if MPI would reject the arguments. `scratch` has room for two numbers a block. */
bool buffer_describe(struct buffer *buffer, const struct buffer_args *args, int blocks,
                     size_t *scratch);

/* Makes ECCL use a copy, as it does anyway for a datatype with gaps. */
void buffer_stage(struct buffer *buffer);

/* Whether two of the blocks that ECCL would use overlap. */
bool buffer_overlaps_itself(const struct buffer *buffer);
/* Whether a block of one overlaps a block of the other. Neither may be staged. */
bool buffers_overlap(const struct buffer *a, const struct buffer *b);

/* These three do nothing for a buffer that is used where it lies. They fail for want of memory. */
bool buffer_allocate(struct buffer *buffer);
/* Blocks `first` up to but not including `end`. */
bool buffer_pack(const struct buffer *buffer, int first, int end);
/* Where blocks overlap, the last one wins. Their lengths may have been lowered to what arrived. */
bool buffer_unpack(const struct buffer *buffer);

void buffer_free(struct buffer *buffer);

static inline size_t buffer_block_bytes(const struct buffer *buffer, int block) {
  return buffer->counts ? buffer->counts[block] : buffer->block_bytes;
}

static inline char *buffer_block(const struct buffer *buffer, int block) {
  size_t offset = buffer->counts ? buffer->offsets[block] : (size_t)block * buffer->block_bytes;
  return offset ? buffer->data + offset : buffer->data;
}

#endif
