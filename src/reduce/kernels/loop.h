/* The general loop of the reduction kernels. A kernel fills in a struct loop with its formats and
 * operation as constants, and the compiler inlines these functions into code for that case
 * alone. */
#ifndef ECCL_REDUCE_KERNELS_LOOP_H
#define ECCL_REDUCE_KERNELS_LOOP_H

#include "base/numbers.h"
#include "reduce/kernels/formats.h"
#include "reduce/kernels/operations.h"
#include "reduce/kernels/order.h"
#include "reduce/type.h"

/* How far ahead the sources are prefetched, summed over all streams. A peer's data comes from
 * another core's cache, and the hardware prefetcher keeps too few such lines in flight, especially
 * while the loop converts types. */
#define PREFETCH_BYTES (4 * KIB)

/* Offsets and lengths count bytes of the accumulator type. */
struct loop {
  const struct format *from;
  const struct format *to;
  operation *combine;
  char *result;
  const void *const *sources;
  int source_count;
  int divisor;
  bool partial;
  size_t end;
  const struct reduction *reduction;
  char *second_destination;
  bool result_is_nontemporal, second_is_nontemporal; /* set only for the loop over blocks */
};

static inline int loop_divisor(const struct reduction *reduction) {
  return reduction->op == ecclAvg && !reduction->partial ? reduction->ranks : 1;
}

/* Reads vector number `index` of the step at `offset`. Each vector has `bytes` of accumulators. */
SPECIALISED vector loop_read(const struct loop *loop, int source, size_t offset, size_t index,
                             size_t bytes) {
  size_t widening = loop->from->accumulator_size / loop->from->size;
  const char *start = (const char *)loop->sources[source] + offset / widening;
  return loop->from->decode(vector_load(start + index * bytes / widening, bytes / widening));
}

SPECIALISED void store_vectors(char *address, const vector *encoded, size_t vectors, size_t bytes,
                               bool nontemporal) {
  if (bytes >= NONTEMPORAL_UNIT && UNLIKELY(nontemporal)) {
    FOR_EACH_VECTOR(i, vectors) {
      vector_store_nontemporal(address + i * bytes, encoded[i], bytes);
    }
  } else {
    FOR_EACH_VECTOR(i, vectors) {
      vector_store(address + i * bytes, encoded[i], bytes);
    }
  }
}

SPECIALISED void loop_store(const struct loop *loop, size_t offset, const vector *encoded,
                            size_t vectors, size_t bytes) {
  store_vectors(loop->result + offset, encoded, vectors, bytes, loop->result_is_nontemporal);
  if (loop->second_destination)
    store_vectors(loop->second_destination + offset, encoded, vectors, bytes,
                  loop->second_is_nontemporal);
}

SPECIALISED void loop_write(const struct loop *loop, const vector_float32 *finished, size_t offset,
                            size_t vectors, size_t bytes) {
  size_t widening = loop->to->accumulator_size / loop->to->size;
  vector encoded[BLOCK_VECTORS];
  if (widening == 1 || loop->partial) {
    FOR_EACH_VECTOR(i, vectors) {
      encoded[i] = (vector)finished[i];
    }
    loop_store(loop, offset, encoded, vectors, bytes);
  } else {
    FOR_EACH_VECTOR(i, vectors) {
      encoded[i] = loop->to->encode((vector)finished[i]);
    }
    loop_store(loop, offset / widening, encoded, vectors, bytes / widening);
  }
}

/* Most float32 totals have no NaN, and testing for that is cheaper than finishing them. */
SPECIALISED void loop_finish(const struct loop *loop, vector_float32 *totals, size_t vectors) {
  bool is_float32 = loop->to->finish == finish_float32;
  if (is_float32 && UNLIKELY(loop->divisor != 1)) {
    FOR_EACH_VECTOR(i, vectors) {
      totals[i] = divide_float32(totals[i], loop->divisor);
    }
  }
  if (!is_float32 || UNLIKELY(vector_any_nan(totals[0], totals[1 % vectors], totals[2 % vectors],
                                             totals[3 % vectors]))) {
    FOR_EACH_VECTOR(i, vectors) {
      totals[i] =
          (vector_float32)loop->to->finish((vector)totals[i], is_float32 ? 1 : loop->divisor);
    }
  }
}

/* Reads all sources before it writes, so the result may be one of them. The totals are declared as
 * floats whatever they hold, because GCC would otherwise copy float totals in every iteration. */
SPECIALISED void loop_step(const struct loop *loop, size_t offset, size_t vectors, size_t bytes) {
  vector_float32 totals[BLOCK_VECTORS];
  FOR_EACH_VECTOR(i, vectors) {
    totals[i] = (vector_float32)loop_read(loop, 0, offset, i, bytes);
  }
  NOT_UNROLLED
  for (int source = 1; source < loop->source_count; source++) {
    FOR_EACH_VECTOR(i, vectors) {
      vector next = loop_read(loop, source, offset, i, bytes);
      totals[i] = (vector_float32)loop->combine((vector)totals[i], next);
    }
  }
  loop_finish(loop, totals, vectors);
  loop_write(loop, totals, offset, vectors, bytes);
}

/* Takes as many steps of one vector as fit, and returns the offset after them. */
SPECIALISED size_t loop_steps(const struct loop *loop, size_t offset, size_t bytes) {
  NOT_UNROLLED
  for (; offset + bytes <= loop->end; offset += bytes)
    loop_step(loop, offset, 1, bytes);
  return offset;
}

SPECIALISED void loop_from(const struct loop *loop, size_t offset) {
  offset = loop_steps(loop, offset, VECTOR_BYTES);
  if (loop->to->accumulator_size < sizeof(uint32_t))
    offset = loop_steps(loop, offset, sizeof(uint64_t));
  loop_steps(loop, offset, loop->to->accumulator_size);
}

/* The smallest kernel: one vector at a time, with no unrolling or prefetching. */
SPECIALISED void loop_in_vectors(const struct loop *loop) {
  loop_from(loop, 0);
}

/* The offset after the last whole block. */
SPECIALISED size_t loop_blocks_end(const struct loop *loop) {
  return loop->end - loop->end % BLOCK_BYTES;
}

/* More sources are enough streams in themselves, and so is a result that goes to memory. */
SPECIALISED size_t loop_stride(const struct loop *loop) {
  bool has_parts = loop->source_count == 2 && !loop->reduction->result_is_nontemporal;
  return order_stride(loop_blocks_end(loop), has_parts ? 2 : 1);
}

SPECIALISED size_t loop_lookahead(const struct loop *loop) {
  size_t widening = loop->from->accumulator_size / loop->from->size;
  int streams = loop_stride(loop) > BLOCK_BYTES ? 2 * loop->source_count : loop->source_count;
  return size_max(widening * PREFETCH_BYTES >> log2_up(streams), BLOCK_BYTES);
}

/* Nothing beyond the end of a source is prefetched, since a peer may be writing there. */
SPECIALISED void loop_prefetch(const struct loop *loop, size_t offset) {
  size_t widening = loop->from->accumulator_size / loop->from->size;
  if (offset >= loop_blocks_end(loop))
    return;
  for (int source = 0; source < loop->source_count; source++)
    for (size_t line = 0; line < BLOCK_BYTES / widening; line += CACHE_LINE)
      __builtin_prefetch((const char *)loop->sources[source] + offset / widening + line);
}

SPECIALISED void loop_prefetch_start(const struct loop *loop) {
  size_t end = size_min(loop_lookahead(loop), loop_blocks_end(loop));
  NOT_UNROLLED
  for (size_t offset = BLOCK_BYTES; offset < end; offset += BLOCK_BYTES)
    loop_prefetch(loop, offset);
}

SPECIALISED struct loop loop_for_blocks(const struct loop *general) {
  struct loop loop = *general;
  loop.result_is_nontemporal = general->reduction->result_is_nontemporal;
  loop.second_is_nontemporal = general->reduction->second_is_nontemporal;
  return loop;
}

SPECIALISED void loop_blocks(const struct loop *loop) {
  const struct loop blocks = loop_for_blocks(loop);
  const size_t lookahead = loop_lookahead(loop);
  loop_prefetch_start(loop);
  FOR_EACH_BLOCK(offset, loop_blocks_end(loop), loop_stride(loop)) {
    loop_prefetch(loop, offset + lookahead);
    loop_step(&blocks, offset, BLOCK_VECTORS, VECTOR_BYTES);
  }
}

SPECIALISED void loop_in_blocks(const struct loop *loop) {
  loop_blocks(loop);
  loop_from(loop, loop_blocks_end(loop));
}

/* Takes one step of `bytes`, a power of two, if that bit is set in the length. */
SPECIALISED void loop_binary_step(const struct loop *loop, size_t bytes) {
  size_t lane_bytes = bytes < VECTOR_BYTES ? bytes : VECTOR_BYTES;
  if (bytes >= loop->to->accumulator_size && bytes < BLOCK_BYTES && (loop->end & bytes))
    loop_step(loop, loop->end & ~(2 * bytes - 1), bytes / lane_bytes, lane_bytes);
}

/* Reduces what remains after the last whole block, without a loop. The accumulator type must have
 * at least four bytes. */
SPECIALISED void loop_binary_steps(const struct loop *loop) {
  loop_binary_step(loop, 128);
  loop_binary_step(loop, 64);
  loop_binary_step(loop, 32);
  loop_binary_step(loop, 16);
  loop_binary_step(loop, 8);
  loop_binary_step(loop, 4);
}

/* A copy of the loop for exactly two sources. The compiler sees that no store aliases `pair`, and
 * keeps it in registers. */
SPECIALISED struct loop loop_with_pair(const struct loop *general, const void *pair[2]) {
  struct loop loop = *general;
  pair[0] = general->sources[0];
  pair[1] = general->sources[1];
  loop.sources = pair;
  loop.source_count = 2;
  return loop;
}

/* The kernel for two sources. Its only loop is over blocks, which keeps the latency of short
 * collectives low. */
SPECIALISED void loop_over_pair(const struct loop *general) {
  const void *pair[2];
  const struct loop loop = loop_with_pair(general, pair);
  loop_blocks(&loop);
  loop_binary_steps(&loop);
}

#endif
