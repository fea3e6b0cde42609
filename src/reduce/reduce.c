/* Dispatches each reduction to the best kernel that this processor can run. */
#include "reduce/reduce.h"

#include "base/nontemporal.h"
#include "base/numbers.h"
#include "reduce/float_mode.h"
#include "reduce/isa.h"

/* 512-bit instructions lower the clock of some processors, which costs more than a short reduction
 * gains from them. */
#define SHORT_REDUCTION_BYTES 1024
#define SHORT_VECTOR_BYTES 32

static const struct reduce_isa *long_isa = &REDUCE_BASELINE;
static const struct reduce_isa *short_isa = &REDUCE_BASELINE;

static const struct reduce_isa *widest_isa(size_t max_vector_bytes) {
  const struct reduce_isa *const *isa = reduce_isas;
  while ((*isa)->vector_bytes > max_vector_bytes || !reduce_isa_available(*isa))
    isa++;
  return *isa;
}

/* Choosing at load time saves each reduction a check for the first use. */
__attribute__((constructor)) static void choose_isas(void) {
  long_isa = widest_isa(SIZE_MAX);
  short_isa = widest_isa(SHORT_VECTOR_BYTES);
}

const char *reduce_isa_name(void) {
  return long_isa->name;
}

bool reduce_supports(ecclDataType_t type, ecclRedOp_t op) {
  return (unsigned)type < TYPE_LIMIT && (unsigned)op < REDUCE_OP_LIMIT &&
         REDUCE_BASELINE.kernels[type][op];
}

static void run_kernel(const struct reduction *reduction, void *result, const void *const *sources,
                       int source_count, size_t count, const struct reduce_isa *isa) {
  isa->kernels[reduction->type][reduction->op](reduction, result, sources, source_count,
                                               count *
                                                   type_traits[reduction->type].accumulator_size);
}

/* Returns the caller's mode, for restore_mode. */
static float_mode enter_default_mode(void) {
  float_mode callers_mode = float_mode_get();
  if (!float_mode_is_default(callers_mode))
    float_mode_set(FLOAT_MODE_DEFAULT);
  return callers_mode;
}

static void restore_mode(float_mode callers_mode) {
  if (!float_mode_is_default(callers_mode))
    float_mode_set(callers_mode);
}

/* Not inlined, so that reduce_n has no registers to save. */
__attribute__((noinline)) void reduce_n_with(const struct reduction *reduction, void *result,
                                             const void *const *sources, int source_count,
                                             size_t count, const struct reduce_isa *isa) {
  float_mode callers_mode = enter_default_mode();
  run_kernel(reduction, result, sources, source_count, count, isa);
  if (reduction_is_nontemporal(reduction))
    nontemporal_fence();
  restore_mode(callers_mode);
}

void reduce_n(const struct reduction *reduction, void *result, const void *const *sources,
              int source_count, size_t count) {
  bool is_short = count * type_traits[reduction->type].accumulator_size < SHORT_REDUCTION_BYTES;
  const struct reduce_isa *isa = is_short ? short_isa : long_isa;

  if (!reduction_is_nontemporal(reduction) && float_mode_is_default(float_mode_get()))
    run_kernel(reduction, result, sources, source_count, count, isa);
  else
    reduce_n_with(reduction, result, sources, source_count, count, isa);
}

void reduce_copy(void *to, const void *from, size_t bytes, bool nontemporal) {
  long_isa->copy(to, from, bytes, nontemporal);
  if (nontemporal)
    nontemporal_fence();
}

void reduce_swap(void *to, void *slot, const void *from, size_t bytes, bool nontemporal) {
  long_isa->swap(to, slot, from, bytes, nontemporal);
  if (nontemporal)
    nontemporal_fence();
}

size_t reduce_quantize(ecclDataType_t type, void *to, const void *values, size_t count) {
  float_mode callers_mode = enter_default_mode();
  size_t bytes = long_isa->quantize(type, to, values, count);
  restore_mode(callers_mode);
  return bytes;
}

bool reduce_dequantize(ecclDataType_t type, void *values, size_t count, const void *from,
                       size_t bytes) {
  float_mode callers_mode = enter_default_mode();
  bool is_valid = long_isa->dequantize(type, values, count, from, bytes);
  restore_mode(callers_mode);
  return is_valid;
}

void reduce_round_as_quantized(ecclDataType_t type, void *values, size_t count) {
  enum { BATCH = 32 * QUANTIZED_BLOCK };
  char quantized[QUANTIZED_MAX_BYTES(BATCH * sizeof(float))];
  for (size_t done = 0; done < count; done += BATCH) {
    char *batch = (char *)values + done * type_size(type);
    size_t length = size_min(count - done, BATCH);
    reduce_dequantize(type, batch, length, quantized,
                      reduce_quantize(type, quantized, batch, length));
  }
}
