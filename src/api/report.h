/* Reports the failure of a public call: records its text for ecclGetLastError, and logs it. Called
 * by the entry points in api/, without the library lock. The last error is kept for each thread,
 * and for each communicator under that lock. */
#ifndef ECCL_API_REPORT_H
#define ECCL_API_REPORT_H

#include "base/error.h"
#include "base/lock.h"

/* Each function records the error as this thread's last, prefixed with the name of the public call,
 * and returns its result. */

/* For an error that has been logged where it arose. */
ecclResult_t report_outcome(const char *call, const struct error *error) __attribute__((cold));
/* As report_outcome, but ecclSuccess and ecclInProgress are only returned. */
ecclResult_t report_wait(const char *call, ecclResult_t result, const struct error *error);

/* For an error that concerns only this call. It is also logged, and recorded as the last error of
 * `comm`, which may be NULL. */
ecclResult_t report_rejection(const char *call, ecclComm_t comm, const struct error *error)
    __attribute__((cold));
/* As report_rejection, with an ecclInvalidArgument. */
ecclResult_t report_invalid(const char *call, ecclComm_t comm, const char *format, ...)
    PRINTF_LIKE(3) __attribute__((cold));
ecclResult_t report_null(const char *call, ecclComm_t comm, const char *argument)
    __attribute__((cold));

/* As report_rejection, but ecclSuccess is only returned. */
static inline ecclResult_t report_result(const char *call, ecclComm_t comm, ecclResult_t result,
                                         const struct error *error) {
  return result ? report_rejection(call, comm, error) : ecclSuccess;
}

static inline ecclResult_t report_unlock(ecclResult_t result) {
  library_unlock();
  return result;
}

/* For a public call: evaluates `step`, which may fill in `error`, with the library lock, and then
 * reports its result. */
#define CALL_LOCKED(comm, step, error)                                                             \
  (library_lock(), report_result(__func__, comm, report_unlock(step), error))

/* Returns from a public call if one of its arguments is NULL. */
#define REQUIRE(comm, argument)                                                                    \
  do {                                                                                             \
    if (!(argument))                                                                               \
      return report_null(__func__, comm, #argument);                                               \
  } while (0)

#endif
