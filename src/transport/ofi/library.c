#include "transport/ofi/library.h"

#include <dlfcn.h>
#include <stdbool.h>

#define LIBRARY "libfabric.so.1"
/* The symbol versions are those of LIBFABRIC_API. Later releases only extend its structures. */
#define LOAD(library, name, version)                                                               \
  (*(void **)&libfabric.name = dlvsym(library, "fi_" #name, "FABRIC_" version))

struct libfabric libfabric;

ecclResult_t libfabric_load(struct error *error) {
  if (libfabric.strerror)
    return ecclSuccess;
  void *library = dlopen(LIBRARY, RTLD_NOW);
  bool loaded = library && LOAD(library, version, "1.0");
  if (loaded && libfabric.version() < LIBFABRIC_API)
    return error_set(error, ecclSystemError, "libfabric is %u.%u, and must be 1.17 or later",
                     FI_MAJOR(libfabric.version()), FI_MINOR(libfabric.version()));
  if (!loaded || !LOAD(library, getinfo, "1.3") || !LOAD(library, dupinfo, "1.3") ||
      !LOAD(library, freeinfo, "1.3") || !LOAD(library, fabric, "1.1") ||
      !LOAD(library, strerror, "1.0"))
    return error_set(error, ecclSystemError, "libfabric cannot be loaded (%s)", dlerror());
  return ecclSuccess;
}

static const char *advice_for(ssize_t status) {
  if (status == -FI_ENOMEM)
    return "; the limit on locked memory (ulimit -l) may be too low";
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
