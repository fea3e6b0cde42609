/* Compares the reports of a communicator's ranks, to tell who waits and who holds up the others. It
 * has no state. */
#ifndef ECCL_STATUS_DIAGNOSIS_H
#define ECCL_STATUS_DIAGNOSIS_H

#include "status/survey.h"

/* In the order in which they are shown. */
enum condition {
  CONDITION_WAITING, /* its call has made no progress for a while */
  CONDITION_BEHIND,  /* others are waiting for a call that it has not started */
  CONDITION_SILENT,
  CONDITION_DEAD,
  CONDITION_LOST,
  CONDITION_FAILED,
  CONDITION_LEFT,
  CONDITION_RUNNING,
  CONDITIONS
};

struct diagnosis {
  int hosts;
  struct verdict {
    enum condition condition;
    /* The longest that any one rank has waited for this rank, less this rank's own waits. A rank
     * that only passes on a delay thus gets none. */
    int64_t delay_caused;
  } ranks[MAX_RANKS];
};

void diagnose(const struct surveyed_communicator *communicator, struct diagnosis *diagnosis);

#endif
