/* Reductions with a function of the program's. Any thread may call it; there is no state. */
#ifndef ECCL_REDUCE_USER_FUNCTION_H
#define ECCL_REDUCE_USER_FUNCTION_H

#include <eccl.h>

/* Every collective has an algorithm whose frames hold this much, on any number of ranks. */
#define ITEM_MAX_BYTES ((size_t)32 * 1024)

struct user_function {
  ecclReduceFunction_t combine;
  void *argument;
  ecclRedOp_t op; /* the handle that it was created as */
};

/* As reduce_n, for `count` items. */
void user_function_reduce(const struct user_function *function, size_t item_bytes, void *result,
                          const void *const *sources, int source_count, size_t count);

#endif
