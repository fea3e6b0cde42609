/* Which launcher started this process, and as which rank. */
#ifndef ECCL_BOOTSTRAP_LAUNCHER_H
#define ECCL_BOOTSTRAP_LAUNCHER_H

#include "base/error.h"

#include <stdbool.h>

struct launch {
  const char *launcher;
  int rank, size;
  bool has_pmix;
  struct error pmix_failure; /* if the launcher offers PMIx and it did not work */
};

/* Without a launcher, the process is the only rank. */
ecclResult_t launcher_detect(struct launch *launch, struct error *error);

#endif
