/* What the root knows of the ranks that have joined. Starts as zeros. */
#ifndef ECCL_BOOTSTRAP_ROSTER_H
#define ECCL_BOOTSTRAP_ROSTER_H

#include "bootstrap/protocol.h"

struct arrival {
  int rank;
  struct listen_address relay;
};

struct roster {
  int size; /* as the first rank to arrive said */
  int joined, ready;
  struct arrival *arrivals; /* in their order, which is the tree's */
  struct peer_info *infos;  /* by rank; a mailbox of 0 marks one that has not joined */
  bool *is_ready;           /* by rank */
};

/* Fails if the rank contradicts an earlier one. */
ecclResult_t roster_enrol(struct roster *roster, const struct hello *hello,
                          const struct join_request *request, struct placement *placement,
                          struct error *error);
bool roster_holds(const struct roster *roster, const struct hello *hello);
bool roster_is_complete(const struct roster *roster);
/* False if the rank cannot be ready yet, or already was. */
bool roster_mark_ready(struct roster *roster, int rank);
/* Says who holds up the others. */
const char *roster_report(const struct roster *roster, char text[SETTING_TEXT_SIZE]);
void roster_free(struct roster *roster);

#endif
