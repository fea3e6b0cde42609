/* The arithmetic of reductions, called by the steps of collectives. Any thread may call it, with or
 * without the library lock: its only state is the choice of kernels, which is made at load time. */
#ifndef ECCL_REDUCE_REDUCE_H
#define ECCL_REDUCE_REDUCE_H

#include "reduce/quantized.h"

struct reduce_isa;

/* Whether `op` is a built-in operation that is defined for `type`. */
bool reduce_supports(ecclDataType_t type, ecclRedOp_t op);

/* result[i] = sources[0][i] op sources[1][i] op ..., from the left, in one pass. There is at least
 * one source. `result` may be one of the sources if their elements have the same size. Pointers
 * need no alignment. */
void reduce_n(const struct reduction *reduction, void *result, const void *const *sources,
              int source_count, size_t count);
/* As reduce_n, with an instruction set from reduce/isa.h that this processor can run. */
void reduce_n_with(const struct reduction *reduction, void *result, const void *const *sources,
                   int source_count, size_t count, const struct reduce_isa *isa);

/* accumulators[i] = source[i] * scalar, for any type but bool. The scalar is a value of `type`. */
void reduce_scale(ecclDataType_t type, void *accumulators, const void *source, const void *scalar,
                  size_t count);

/* For a long copy whose source or destination is not in this core's cache, where it is faster than
 * memcpy. With `nontemporal`, `to` is written with non-temporal stores. */
void reduce_copy(void *to, const void *from, size_t bytes, bool nontemporal);

/* Copies `slot` to `to` and then `from` to `slot`, in one pass. The second copy costs almost
 * nothing, because it runs while the slot's cache lines are arriving from another core. The three
 * buffers must not overlap. With `nontemporal`, `to` is written with non-temporal stores. */
void reduce_swap(void *to, void *slot, const void *from, size_t bytes, bool nontemporal);

/* As quantize_kernel and dequantize_kernel in reduce/quantized.h. */
size_t reduce_quantize(ecclDataType_t type, void *to, const void *values, size_t count);
bool reduce_dequantize(ecclDataType_t type, void *values, size_t count, const void *from,
                       size_t bytes);
/* Replaces the values with what those two would make of them. */
void reduce_round_as_quantized(ecclDataType_t type, void *values, size_t count);

/* The kernels in use: "avx512", "avx2", "portable" or "neon". */
const char *reduce_isa_name(void);

#endif
