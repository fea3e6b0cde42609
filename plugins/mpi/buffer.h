/* Translates MPI's description of a buffer (counts, displacements and a datatype) into the blocks
 * of bytes that ECCL moves. If ECCL cannot use the program's memory directly, the buffer is staged:
 * ECCL works on a packed copy. data_movement.c keeps a buffer on the calling thread's stack for one
 * call. */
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
  int64_t count; /* the elements in each block, unless `is_uneven` */
  bool is_uneven;
  struct count_array counts, displacements;
};

#define EVEN_BUFFER_ARGS(base, count, type)                                                        \
  (&(struct buffer_args){base, type, count, false, {0}, {0}})
#define UNEVEN_BUFFER_ARGS(base, counts, displacements, type)                                      \
  (&(struct buffer_args){base, type, 0, true, counts, displacements})

/* A struct of zeros stands for a buffer that this rank does not use. */
struct buffer {
  char *data;
  size_t block_bytes;
  size_t *counts, *offsets; /* in bytes; NULL unless the blocks are uneven */

  const struct buffer_args *args;
  struct datatype datatype;
  int blocks;
  size_t extent;       /* from `data` to the end of the last block; 0 if it is staged */
  size_t staged_bytes; /* if not 0, buffer_allocate points `data` at a packed copy */
};

/* Returns false if MPI would reject the arguments. `scratch` needs two entries for each block. */
bool buffer_describe(struct buffer *buffer, const struct buffer_args *args, int blocks,
                     size_t *scratch);

/* Marks the buffer as staged. buffer_describe does so itself for a datatype with gaps. */
void buffer_stage(struct buffer *buffer);

/* Whether two of the blocks that ECCL would use overlap. */
bool buffer_overlaps_itself(const struct buffer *buffer);
/* Whether a block of `a` overlaps a block of `b`. Neither buffer may be staged. */
bool buffers_overlap(const struct buffer *a, const struct buffer *b);

/* The next three functions do nothing unless the buffer is staged. They return false if memory runs
 * out, the buffer is NULL or MPI rejects the datatype. */
bool buffer_allocate(struct buffer *buffer);
/* Packs the blocks from `first` up to, but not including, `end`. */
bool buffer_pack(const struct buffer *buffer, int first, int end);
/* Unpacks all blocks in order, so the last block wins where blocks overlap. The caller may first
 * lower the blocks' lengths to the bytes that arrived. */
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
