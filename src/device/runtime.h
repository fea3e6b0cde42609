/* Helpers for the built-in adaptors: loading a device's runtime on first use, and describing
 * failures. They are called without the library lock; their only state is a buffer for each
 * thread. */
#ifndef ECCL_DEVICE_RUNTIME_H
#define ECCL_DEVICE_RUNTIME_H

#include "base/loader.h"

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

ecclDeviceFailure_t runtime_load(const char *library, const struct loader_entry *functions,
                                 size_t count);

#endif
