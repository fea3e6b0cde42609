/* Calls to the CUDA driver, which is loaded at run time so that the tests start without a driver.
 */
#ifndef ECCL_TESTS_CUDA_DRIVER_H
#define ECCL_TESTS_CUDA_DRIVER_H

#include "support/check.h"

#include <cuda.h>
#include <dlfcn.h>

/* A name is quoted after macro expansion, since cuda.h renames many functions to their latest
 * version. */
#define QUOTE(name) #name
#define SYMBOL_OF(library, function)                                                               \
  ((__typeof__(function) *)dlsym(dlopen(library, RTLD_NOW), QUOTE(function)))
#define DRIVER(function) SYMBOL_OF("libcuda.so.1", function)
#define DRIVER_SUCCEEDS(function, ...) CHECK_EQUAL(DRIVER(function)(__VA_ARGS__), CUDA_SUCCESS)

static inline void push_primary_context(void) {
  CUcontext context = NULL;
  DRIVER_SUCCEEDS(cuDevicePrimaryCtxRetain, &context, 0);
  DRIVER_SUCCEEDS(cuCtxPushCurrent, context);
}

#endif
