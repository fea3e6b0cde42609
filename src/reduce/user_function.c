#include "reduce/user_function.h"

#include "base/numbers.h"

#include <string.h>

/* The result may be a later source, so partial results are kept apart. That is done in batches,
 * which stay in the cache. */
__attribute__((noinline)) static void reduce_many(const struct user_function *function,
                                                  size_t item_bytes, char *result,
                                                  const void *const *sources, int source_count,
                                                  size_t count) {
  _Alignas(CACHE_LINE) char partial[ITEM_MAX_BYTES];
  size_t batch = divide_up(sizeof partial / 4, item_bytes);
  for (size_t done = 0; done < count; done += batch) {
    size_t offset = done * item_bytes;
    const char *left = (const char *)sources[0] + offset;
    for (int i = 1; i < source_count; i++, left = partial)
      function->combine(left, (const char *)sources[i] + offset,
                        i + 1 < source_count ? partial : result + offset,
                        size_min(batch, count - done), function->argument);
  }
}

void user_function_reduce(const struct user_function *function, size_t item_bytes, void *result,
                          const void *const *sources, int source_count, size_t count) {
  if (source_count > 2)
    reduce_many(function, item_bytes, result, sources, source_count, count);
  else if (source_count == 2 && count)
    function->combine(sources[0], sources[1], result, count, function->argument);
  else if (result != sources[0])
    memcpy(result, sources[0], count * item_bytes);
}
