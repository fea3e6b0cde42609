/* libfabric, loaded on first use. The rest of its interface is inline in its headers. */
#ifndef ECCL_TRANSPORT_OFI_LIBRARY_H
#define ECCL_TRANSPORT_OFI_LIBRARY_H

#include "base/error.h"

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>
#include <signal.h>

#define LIBFABRIC_API FI_VERSION(1, 17)

extern struct libfabric {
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

/* Some providers take over SIGINT, SIGTERM and the crash signals as they load or open. */
struct signal_handlers {
  struct sigaction actions[SIGSYS];
};

void signal_handlers_save(struct signal_handlers *handlers);
void signal_handlers_restore(const struct signal_handlers *handlers);

#endif
