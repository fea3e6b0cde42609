/* Finds which launcher started this process, as which rank, and in which run. Called by
 * comm/from_env.c and bootstrap/static_id.c, without the library lock. It has no state of its own.
 */
#ifndef ECCL_BOOTSTRAP_LAUNCHER_H
#define ECCL_BOOTSTRAP_LAUNCHER_H

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

struct launch {
  const char *launcher;
  int rank, size;
  bool has_pmix;
  struct error pmix_failure; /* set if the launcher offers PMIx but it could not be used */
};

/* Without a launcher, the process is the only rank. */
ecclResult_t launcher_detect(struct launch *launch, struct error *error);
/* Returns a digest that is equal on all ranks of this launch and differs between launches, or 0 if
 * the launcher provides none. PMIx is not asked, because with PMIx the ranks get a random id. */
uint64_t launcher_run(void);

#endif
