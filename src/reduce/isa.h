/* The table of kernels for each instruction set, and which sets this processor can run. All sets
 * give the same bits. reduce.c chooses among them; ecclGetInfo and the tests list them. The tables
 * are constant. */
#ifndef ECCL_REDUCE_ISA_H
#define ECCL_REDUCE_ISA_H

#include "reduce/quantized.h"

/* `bytes` is the count times the accumulator_size of the type's traits, even for an average. */
typedef void reduce_kernel(const struct reduction *reduction, char *result,
                           const void *const *sources, int source_count, size_t bytes);

struct reduce_isa {
  const char *name;
  size_t vector_bytes;
  void (*copy)(char *to, const char *from, size_t bytes, bool nontemporal);
  void (*swap)(char *to, char *slot, const char *from, size_t bytes, bool nontemporal);
  quantize_kernel *quantize;
  dequantize_kernel *dequantize;
  reduce_kernel *kernels[TYPE_LIMIT][REDUCE_OP_LIMIT]; /* NULL where a type lacks an operation */
};

extern const struct reduce_isa reduce_avx512, reduce_avx2, reduce_portable, reduce_neon;

/* The instruction set that every processor of this architecture has. */
#ifdef __aarch64__
#define REDUCE_BASELINE reduce_neon
#else
#define REDUCE_BASELINE reduce_portable
#endif

/* Every instruction set in this build, from the widest to the baseline, and then NULL. */
extern const struct reduce_isa *const reduce_isas[];

bool reduce_isa_available(const struct reduce_isa *isa);

#endif
