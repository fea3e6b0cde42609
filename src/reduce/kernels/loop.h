/* The one loop that every kernel is a specialisation of. */
#ifndef ECCL_REDUCE_KERNELS_LOOP_H
#define ECCL_REDUCE_KERNELS_LOOP_H

#include "reduce/kernels/formats.h"
#include "reduce/kernels/operations.h"
#include "reduce/reduce.h"

/* Vectors taken from one source before turning to the next, to keep several lines in flight. */
#define BLOCK_VECTORS 4
#define UNROLLED _Pragma("GCC unroll 4")
#define NOT_UNROLLED _Pragma("GCC unroll 1")

struct loop {
  const struct format *from;
  const struct format *to;
  operation *combine;
  char *result;
  const void *const *sources;
  int source_count;
  int divisor;
  bool partial;
};

static inline int loop_divisor(const struct fold *fold) {
  return fold->op == ecclAvg && !fold->partial ? fold->ranks : 1;
}

/* Offsets and lengths count bytes of the accumulation type, here and below. */
SPECIALISED vector loop_read(struct loop loop, int source, size_t offset, size_t bytes) {
  size_t growth = loop.from->wide_size / loop.from->size;
  const char *address = (const char *)loop.sources[source] + offset / growth;
  return loop.from->decode(vector_load(address, bytes / growth));
}

SPECIALISED void loop_write(struct loop loop, vector total, size_t offset, size_t bytes) {
  size_t growth = loop.to->wide_size / loop.to->size;
  vector finished = loop.to->finish(total, loop.divisor);
  if (growth == 1 || loop.partial)
    vector_store(loop.result + offset, finished, bytes);
  else
    vector_store(loop.result + offset / growth, loop.to->encode(finished), bytes / growth);
}

/* Each step reads all its sources before it writes, so the result may be one of them. */
SPECIALISED size_t loop_steps(struct loop loop, size_t offset, size_t end, size_t vectors,
                              size_t bytes) {
  NOT_UNROLLED
  for (; end - offset >= vectors * bytes; offset += vectors * bytes) {
    vector totals[BLOCK_VECTORS];
    UNROLLED
    for (size_t i = 0; i < vectors; i++)
      totals[i] = loop_read(loop, 0, offset + i * bytes, bytes);
    NOT_UNROLLED
    for (int source = 1; source < loop.source_count; source++) {
      UNROLLED
      for (size_t i = 0; i < vectors; i++)
        totals[i] = loop.combine(totals[i], loop_read(loop, source, offset + i * bytes, bytes));
    }
    UNROLLED
    for (size_t i = 0; i < vectors; i++)
      loop_write(loop, totals[i], offset + i * bytes, bytes);
  }
  return offset;
}

SPECIALISED void loop_run(struct loop loop, size_t offset, size_t end, bool in_blocks) {
  if (in_blocks)
    offset = loop_steps(loop, offset, end, BLOCK_VECTORS, VECTOR_BYTES);
  offset = loop_steps(loop, offset, end, 1, VECTOR_BYTES);
  if (TAKES_TAILS)
    loop_steps(loop, offset, end, 1, loop.to->wide_size);
}

#endif
