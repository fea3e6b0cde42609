/* For the built-in adaptors, which find their runtimes only when they are first used. */
#ifndef ECCL_DEVICE_RUNTIME_H
#define ECCL_DEVICE_RUNTIME_H

#include "base/error.h"

#include <eccl_device.h>

/* Returns from the calling function unless `operation` succeeds. */
#define PROPAGATE(operation)                                                                       \
  do {                                                                                             \
    ecclDeviceFailure_t propagated = (operation);                                                  \
    if (propagated)                                                                                \
      return propagated;                                                                           \
  } while (0)

/* The text lasts until the thread's next failure. */
ecclDeviceFailure_t runtime_failure(const char *format, ...) PRINTF_LIKE(1)
    __attribute__((returns_nonnull));

struct runtime_function {
  const char *name;
  void *pointer; /* to the variable that takes its address */
};

/* For a list of functions: a pointer to each in a struct, and its entry for runtime_load. A header
 * may rename a function to its current version, so the name is expanded before it is quoted. */
#define RUNTIME_POINTER(function)                                                                  \
  __typeof__(function) *function; // NOLINT(bugprone-macro-parentheses)
#define RUNTIME_QUOTE(function) #function
#define RUNTIME_ENTRY(table, function) {RUNTIME_QUOTE(function), &(table).function},

ecclDeviceFailure_t runtime_load(const char *library, const struct runtime_function *functions,
                                 size_t count);

#endif
