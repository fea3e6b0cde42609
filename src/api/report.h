/* How a public call's failure reaches its caller. */
#ifndef ECCL_API_REPORT_H
#define ECCL_API_REPORT_H

#include "base/error.h"

/* Each makes the error this thread's last, under the name of the public call, and returns its
 * result. Call them without the library lock. */

/* For an error that was logged where it arose. */
ecclResult_t report_outcome(const char *call, const struct error *error) __attribute__((cold));
/* For an error of this call's own. It also becomes the last of `comm`, which may be NULL. */
ecclResult_t report_rejection(const char *call, ecclComm_t comm, const struct error *error)
    __attribute__((cold));
ecclResult_t report_null(const char *call, ecclComm_t comm, const char *argument)
    __attribute__((cold));
/* As report_outcome, for a wait: it passes ecclSuccess and ecclInProgress through. */
ecclResult_t report_wait(const char *call, ecclResult_t result, const struct error *error);

/* Returns from a public call if one of its arguments is NULL. */
#define REQUIRE(comm, argument)                                                                    \
  do {                                                                                             \
    if (!(argument))                                                                               \
      return report_null(__func__, comm, #argument);                                               \
  } while (0)

#endif
