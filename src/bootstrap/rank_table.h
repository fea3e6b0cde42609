/* What the root knows of the ranks that have joined. Starts as zeros. */
#ifndef ECCL_BOOTSTRAP_RANK_TABLE_H
#define ECCL_BOOTSTRAP_RANK_TABLE_H

#include "bootstrap/protocol.h"

struct arrival {
  int rank;
  struct listen_address relay;
};

struct rank_table {
  int size; /* as the first rank to arrive said */
  int joined, ready;
  struct arrival *arrivals; /* in their order, which is the tree's */
  struct peer_info *infos;  /* by rank; a mailbox of 0 marks one that has not joined */
  bool *is_ready;           /* by rank */
};

/* Fails if the rank contradicts an earlier one. */
ecclResult_t rank_table_add(struct rank_table *rank_table, const struct hello *hello,
                            const struct join_request *request, struct placement *placement,
                            struct error *error);
bool rank_table_holds(const struct rank_table *rank_table, const struct hello *hello);
bool rank_table_is_complete(const struct rank_table *rank_table);
/* False if the rank cannot be ready yet, or already was. */
bool rank_table_mark_ready(struct rank_table *rank_table, int rank);
/* Says who holds up the others. */
const char *rank_table_report(const struct rank_table *rank_table, char text[SETTING_TEXT_SIZE]);
void rank_table_free(struct rank_table *rank_table);

#endif
