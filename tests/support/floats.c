#include "support/floats.h"

#include "reduce/reduce.h"
#include "support/random.h"

#include <math.h>

float draw_normal(uint64_t *random) {
  const double range = 1 << 30;
  double radius = sqrt(-2 * log(((double)draw_below(random, 1 << 30) + 1) / range));
  return (float)(radius * cos(2 * M_PI * (double)draw_below(random, 1 << 30) / range));
}

void floats_narrow(ecclDataType_t type, void *to, const float *from, size_t count) {
  struct reduction conversion = {type, ecclSum, .sources_are_accumulators = true, .ranks = 1};
  reduce_n(&conversion, to, (const void *[]){from}, 1, count);
}

void floats_widen(ecclDataType_t type, float *to, const void *from, size_t count) {
  struct reduction conversion = {type, ecclSum, .partial = true, .ranks = 1};
  reduce_n(&conversion, to, &from, 1, count);
}
