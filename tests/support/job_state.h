/* The memory that the harness shares with the ranks of a job. It is zeroed before each job. */
#ifndef ECCL_TESTS_JOB_STATE_H
#define ECCL_TESTS_JOB_STATE_H

#include "support/job.h"

#include <stdatomic.h>
#include <stdbool.h>

enum { MAX_MILESTONES = 16, ACTIVITY_BYTES = 640 };

struct job_state {
  atomic_int arrivals;
  atomic_int marks[MAX_MILESTONES];
  char broadcast_data[sizeof(ecclUniqueId)];
  bool meant_to_die[RANK_CAPACITY];
  char activity[RANK_CAPACITY][ACTIVITY_BYTES]; /* shown when a job crashes or hangs */
};

extern struct job_state *job_state;

#endif
