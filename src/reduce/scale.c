/* Scaling is a product with a run of copies of the scalar, so it needs no kernels of its own. */
#include "base/numbers.h"
#include "reduce/reduce.h"

#include <string.h>

#define RUN_BYTES 4096

void reduce_scale(ecclDataType_t type, void *wide_result, const void *source, const void *scalar,
                  size_t count) {
  const struct reduction product = {.type = type, .op = ecclProd, .partial = true};
  size_t size = type_size(type);
  size_t accumulator_size = type_accumulator_size(type, ecclProd);
  size_t run_count = size_min(count, RUN_BYTES / size);
  _Alignas(64) char run[RUN_BYTES];

  memcpy(run, scalar, size);
  for (size_t filled = 1; filled < run_count; filled *= 2)
    memcpy(run + filled * size, run, size_min(filled, run_count - filled) * size);

  for (size_t done = 0; done < count; done += run_count) {
    const void *sources[] = {(const char *)source + done * size, run};
    reduce_n(&product, (char *)wide_result + done * accumulator_size, sources, 2,
             size_min(run_count, count - done));
  }
}
