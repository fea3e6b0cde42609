/* An error code with the message that explains it. A function that can fail fills in its caller's
 * struct error and also returns the code. Used by every module; it has no state of its own. */
#ifndef ECCL_BASE_ERROR_H
#define ECCL_BASE_ERROR_H

#include <eccl.h>

#define ERROR_TEXT_SIZE 508
#define MEMORY_LIMITS_HINT                                                                         \
  "; check the limits on memory (ulimit -v, the cgroup's, vm.max_map_count)"
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

struct error {
  ecclResult_t result;
  char text[ERROR_TEXT_SIZE];
};

void error_describe(struct error *error, ecclResult_t result, const char *format, ...)
    PRINTF_LIKE(3) __attribute__((cold));
/* Sets ecclSystemError. Appends errno's message and, if a resource limit was hit, how to raise
 * it. */
void error_describe_system(struct error *error, const char *format, ...) PRINTF_LIKE(2)
    __attribute__((cold));

/* These set an error and evaluate to its code. They are macros so that the compiler and the static
 * analyser know which code that is. */
#define error_set(error, result, ...) (error_describe(error, result, __VA_ARGS__), result)
#define error_system(error, ...) (error_describe_system(error, __VA_ARGS__), ecclSystemError)
#define error_no_memory(error) error_set(error, ecclSystemError, "out of memory" MEMORY_LIMITS_HINT)

/* Returns from the calling function unless `call` succeeds. */
#define TRY(call)                                                                                  \
  do {                                                                                             \
    ecclResult_t tried = (call);                                                                   \
    if (tried != ecclSuccess)                                                                      \
      return tried;                                                                                \
  } while (0)

#endif
