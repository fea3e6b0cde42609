/* Scaling is a product with an array of copies of the scalar, so it needs no kernels of its own. */
#include "base/numbers.h"
#include "reduce/reduce.h"

#include <string.h>

#define SCALAR_ARRAY_BYTES 4096

void reduce_scale(ecclDataType_t type, void *accumulators, const void *source, const void *scalar,
                  size_t count) {
  const struct reduction product = {.type = type, .op = ecclProd, .partial = true};
  size_t size = type_size(type);
  size_t accumulator_size = type_accumulator_size(type, ecclProd);
  size_t scalar_count = size_min(count, SCALAR_ARRAY_BYTES / size);
  _Alignas(64) char scalars[SCALAR_ARRAY_BYTES];

  memcpy(scalars, scalar, size);
  for (size_t filled = 1; filled < scalar_count; filled *= 2)
    memcpy(scalars + filled * size, scalars, size_min(filled, scalar_count - filled) * size);

  for (size_t done = 0; done < count; done += scalar_count) {
    const void *sources[] = {(const char *)source + done * size, scalars};
    reduce_n(&product, (char *)accumulators + done * accumulator_size, sources, 2,
             size_min(scalar_count, count - done));
  }
}
