/* Starts more ranks than the harness can, from a case of one process. */
#ifndef ECCL_TESTS_CLUSTER_LAUNCH_H
#define ECCL_TESTS_CLUSTER_LAUNCH_H

#include "cluster/helpers.h"

enum { NOBODY = -1 };

struct launch {
  int ranks;
  int id_creator; /* the rank that makes the id */
  int victim;     /* a rank that may be killed or stay stopped, or NOBODY */
};

/* Runs the ranks under `ulimit -n 1024`, and returns when all but the victim have ended well. */
void launch(void (*body)(int rank), struct launch job);
/* For the ranks. */
ecclUniqueId launched_id(void);

/* Zeroed memory that the ranks share, if it is allocated before they are launched. */
void *allocate_shared(size_t bytes);

#endif
