/* What a tuning tool needs to know of the algorithms and of a communicator. */
#include "api/comm.h"
#include "api/report.h"
#include "collectives/tuning.h"

#include <strings.h>

ecclResult_t ecclGetAlgorithmName(const char *collective, int index, const char **name) {
  REQUIRE(NULL, collective);
  REQUIRE(NULL, name);
  int known = 0;
  while (known < COLLECTIVES && strcasecmp(collective, collective_traits[known].name) != 0)
    known++;
  if (known == COLLECTIVES || index < 0) {
    struct error error;
    if (index < 0)
      error_describe(&error, ecclInvalidArgument, "index %d is negative", index);
    else
      error_describe(&error, ecclInvalidArgument, "\"%.100s\" is no collective", collective);
    return report_rejection(__func__, NULL, &error);
  }
  const struct algorithm *const *algorithm = algorithm_table[known];
  while (*algorithm && index-- > 0)
    algorithm++;
  *name = *algorithm ? (*algorithm)->name : NULL;
  return ecclSuccess;
}

ecclResult_t ecclCommHostCount(ecclComm_t comm, int *count) {
  REQUIRE(NULL, comm);
  REQUIRE(comm, count);
  *count = tuning_hosts(&comm->selector.layout);
  return ecclSuccess;
}
