#include "reduce/isa.h"

#ifdef __x86_64__

#include <cpuid.h>

const struct reduce_isa *const reduce_isas[] = {&reduce_avx512, &reduce_avx2, &reduce_portable,
                                                NULL};

/* Clang's __builtin_cpu_supports does not know F16C. */
static bool has_f16c(void) {
  unsigned unused;
  unsigned features;
  return __get_cpuid(1, &unused, &unused, &features, &unused) && (features & bit_F16C);
}

bool reduce_isa_available(const struct reduce_isa *isa) {
  __builtin_cpu_init();
  if (isa == &reduce_avx512)
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  if (isa == &reduce_avx2)
    return __builtin_cpu_supports("avx2") && has_f16c();
  return true;
}

#else

const struct reduce_isa *const reduce_isas[] = {&reduce_neon, NULL};

bool reduce_isa_available(const struct reduce_isa *isa) {
  return isa == &reduce_neon;
}

#endif
