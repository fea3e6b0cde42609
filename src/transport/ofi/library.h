/* Loads libfabric on first use, so that the library does not depend on it. Only these few functions
 * are exported; the rest of its interface is inline in its headers. The ofi transport calls this,
 * and the table of functions is filled in under the library lock. */
#ifndef ECCL_TRANSPORT_OFI_LIBRARY_H
#define ECCL_TRANSPORT_OFI_LIBRARY_H

#include "base/error.h"

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>
#include <signal.h>
#include <stdbool.h>

#define LIBFABRIC_API FI_VERSION(1, 17)

extern struct libfabric {
  void *handle;    /* from dlopen */
  bool is_private; /* the instance is ECCL's own */
  __typeof__(fi_version) *version;
  __typeof__(fi_getinfo) *getinfo;
  __typeof__(fi_dupinfo) *dupinfo;
  __typeof__(fi_freeinfo) *freeinfo;
  __typeof__(fi_fabric) *fabric;
  __typeof__(fi_strerror) *strerror;
} libfabric;

ecclResult_t libfabric_load(struct error *error);
void libfabric_describe(ssize_t status, const char *action, struct error *error);

/* Turns the result of a call, which is negative for a failure, into an error. */
static inline ecclResult_t libfabric_check(ssize_t status, const char *action,
                                           struct error *error) {
  if (status >= 0)
    return ecclSuccess;
  libfabric_describe(status, action, error);
  return ecclSystemError;
}

/* Some providers install handlers for SIGINT, SIGTERM and the crash signals when they load or open.
 * These functions put the program's own handlers back. */
struct signal_handlers {
  struct sigaction actions[SIGSYS];
};

void signal_handlers_save(struct signal_handlers *handlers);
void signal_handlers_restore(const struct signal_handlers *handlers);

#endif
