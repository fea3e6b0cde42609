/* The asker's side: collects the reports of all ranks of this user's jobs on this host. A survey
 * belongs to the thread that takes it, and needs no lock. */
#ifndef ECCL_STATUS_SURVEY_H
#define ECCL_STATUS_SURVEY_H

#include "status/protocol.h"

struct surveyed_rank {
  struct roster_entry entry; /* zeros if the roster did not come */
  bool has_answered;
  struct rank_report report;
};

struct surveyed_communicator {
  struct list link;
  uint64_t id;
  int pid; /* of the first process that described it */
  struct communicator_report report;
  bool has_roster;
  int size, unanswered;
  struct surveyed_rank ranks[];
};

enum process_outcome { PROCESS_SILENT, PROCESS_ANSWERED, PROCESS_OF_OTHER_VERSION };

struct surveyed_process {
  int pid;
  enum process_outcome outcome;
};

struct survey {
  struct list communicators; /* the oldest first */
  /* Those that could not be asked, and are no rank of a listed communicator. */
  struct surveyed_process *others;
  size_t other_count, other_capacity;
};

/* Free the survey after a failure too. All its texts are terminated, and all its ranks in range. */
ecclResult_t survey_take(struct survey *survey, struct error *error);
void survey_free(struct survey *survey);

#endif
