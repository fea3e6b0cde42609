#include "devices.h"

#include "bridge.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <strings.h>

static bool is_on(const char *variable) {
  static const char *const off[] = {"", "0", "no", "off", "false", "disable"};
  const char *value = getenv(variable);
  for (size_t i = 0; value && i < LENGTH(off); i++)
    if (strcasecmp(value, off[i]) == 0)
      return false;
  return value != NULL;
}

static bool answers_yes(const char *function) {
  int (*query)(void) = NULL;
  *(void **)&query = dlsym(RTLD_DEFAULT, function);
  return query && query();
}

const char *devices_find_support(void) {
  /* Of Cray's MPICH, Intel MPI and MVAPICH. */
  static const char *const variables[] = {"MPICH_GPU_SUPPORT_ENABLED", "I_MPI_OFFLOAD",
                                          "MV2_USE_CUDA", "MV2_USE_ROCM"};
  static const char *const queries[] = {"MPIX_Query_rocm_support", "MPIX_Query_hip_support",
                                        "MPIX_Query_ze_support"};
  for (size_t i = 0; i < LENGTH(variables); i++)
    if (is_on(variables[i]))
      return variables[i];
  for (size_t i = 0; i < LENGTH(queries); i++)
    if (answers_yes(queries[i]))
      return queries[i];
  /* Open MPI 4 only says how it was built, even on a host without a driver. */
  bool has_cuda = answers_yes("MPIX_Query_cuda_support") && dlopen("libcuda.so.1", RTLD_LAZY);
  return has_cuda ? "MPIX_Query_cuda_support" : NULL;
}
