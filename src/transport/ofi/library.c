#include "transport/ofi/library.h"

#include "base/numbers.h"
#include "base/private_library.h"
#include "base/system.h"
#include "transport/ofi/closed_endpoint.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LIBRARY "libfabric.so.1"
/* The symbol versions are those of LIBFABRIC_API. Later releases only extend its structures. */
#define LOAD(library, name, version)                                                               \
  (*(void **)&libfabric.name = dlvsym(library, "fi_" #name, "FABRIC_" version))

struct libfabric libfabric;

/* libfabric reads its settings once for the whole process, and the program's MPI may use it too. So
 * ECCL loads an instance of its own, which sees these values. */
static char *own_getenv(const char *name) {
  static const struct {
    const char *name, *value;
    bool is_forced; /* otherwise the user's value wins */
  } variables[] = {
      /* The registration cache misses an munmap that bypasses libc, and makes all memory writable
       * by peers. */
      {"FI_MR_CACHE_MAX_COUNT", "0", true},
      {"FI_MR_CACHE_MONITOR", "disabled", true},
      {"FI_EFA_MR_CACHE_ENABLE", "0", true},
      /* Otherwise it would also look for plug-ins on the loader's path. */
      {"FI_PROVIDER_PATH", "/dev/null", true},
      /* With a shared receive queue, verbs takes a write with completion data for a message. */
      {"FI_OFI_RXM_USE_SRX", NULL, true},
      /* ofi_rxm pins at least 2,048 buffers for each endpoint, by default of 16 KiB. */
      {"FI_OFI_RXM_BUFFER_SIZE", "1024", false},
      {"FI_OFI_RXM_MSG_RX_SIZE", "64", false},
      /* In microseconds. Each step of a connection waits for this, by default for 10 ms. */
      {"FI_OFI_RXM_CM_PROGRESS_INTERVAL", "500", false},
  };
  char *value = getenv(name);
  for (size_t i = 0; i < ARRAY_LENGTH(variables); i++)
    if (strcmp(name, variables[i].name) == 0 && (variables[i].is_forced || !value))
      return (char *)variables[i].value;
  return value;
}

static bool has_plug_ins(void *library) {
  const char *path = getenv("FI_PROVIDER_PATH");
  char folder[PATH_MAX] = "";
  char pattern[2 * PATH_MAX];
  dlinfo(library, RTLD_DI_ORIGIN, folder);
  (void)snprintf(pattern, sizeof pattern, "%s/libfabric/*-fi.so", folder);
  return (path && *path) || any_file_matches(pattern);
}

/* A provider that is a plug-in would be shared by both instances. If the process's instance must
 * do, ofi/mr.c finds out whether that caches registrations. */
static void *open_library(void) {
  void *shared = dlopen(LIBRARY, RTLD_NOW);
  if (!shared || has_plug_ins(shared))
    return shared;
  closed_endpoint_init(shared);
  const struct replacement replacements[] = {
      {"getenv", (uintptr_t)own_getenv},
      {"rdma_destroy_ep", (uintptr_t)closed_endpoint_rdma_destroy_ep},
      {"free", (uintptr_t)closed_endpoint_free},
      {0}};
  void *own = private_library_load(shared, replacements);
  libfabric.is_private = own != NULL;
  return own ? own : shared;
}

ecclResult_t libfabric_load(struct error *error) {
  if (libfabric.strerror)
    return ecclSuccess;
  if (!libfabric.handle)
    libfabric.handle = open_library();
  void *library = libfabric.handle;
  bool loaded = library && LOAD(library, version, "1.0");
  if (loaded && libfabric.version() < LIBFABRIC_API)
    return error_set(error, ecclSystemError, "libfabric is %u.%u, and must be 1.17 or later",
                     FI_MAJOR(libfabric.version()), FI_MINOR(libfabric.version()));
  if (!loaded || !LOAD(library, getinfo, "1.3") || !LOAD(library, dupinfo, "1.3") ||
      !LOAD(library, freeinfo, "1.3") || !LOAD(library, fabric, "1.1") ||
      !LOAD(library, strerror, "1.0"))
    return error_set(error, ecclSystemError, "libfabric cannot be loaded (%s); install it",
                     dlerror());
  return ecclSuccess;
}

static const char *advice_for(ssize_t status) {
  if (status == -FI_ENOMEM)
    return "; raise the limit on locked memory (ulimit -l)";
  return status == -FI_EMFILE ? "; raise the limit on open files (ulimit -n)" : "";
}

void libfabric_describe(ssize_t status, const char *action, struct error *error) {
  error_describe(error, ecclSystemError, "libfabric cannot %s (%s)%s", action,
                 libfabric.strerror((int)-status), advice_for(status));
}

void signal_handlers_save(struct signal_handlers *handlers) {
  for (int number = 1; number < SIGSYS; number++)
    sigaction(number, NULL, &handlers->actions[number]);
}

void signal_handlers_restore(const struct signal_handlers *handlers) {
  for (int number = 1; number < SIGSYS; number++) {
    struct sigaction current;
    sigaction(number, NULL, &current);
    if (current.sa_handler != handlers->actions[number].sa_handler)
      sigaction(number, &handlers->actions[number], NULL);
  }
}
