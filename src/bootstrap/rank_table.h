/* The root's record of the ranks that have joined, and their positions in the tree. Called by
 * bootstrap/root_server.c; a table belongs to the root's thread and starts as zeros. */
#ifndef ECCL_BOOTSTRAP_RANK_TABLE_H
#define ECCL_BOOTSTRAP_RANK_TABLE_H

#include "bootstrap/protocol.h"
#include "net/socket.h"

struct arrival {
  int rank;
  struct listen_address listener;
};

struct rank_table {
  int size; /* as given by the first rank to join */
  int joined, ready;
  struct arrival *arrivals; /* in order of joining, which is the tree's breadth-first order */
  struct peer_info *infos;  /* by rank; table_id is 0 until the rank has joined */
  bool *is_ready;           /* by rank */
  bool has_own_address;
  struct address own_address; /* at which another host has reached the root */
};

/* Fails if the rank is taken, or if its size differs from that of earlier ranks. */
ecclResult_t rank_table_add(struct rank_table *table, const struct hello *hello,
                            const struct socket_path *path, const struct join_request *request,
                            struct placement *placement, struct error *error);
/* Whether the attempt to join that sent this hello has joined already. */
bool rank_table_contains(const struct rank_table *table, const struct hello *hello);
bool rank_table_has_rank(const struct rank_table *table, int rank);
bool rank_table_is_complete(const struct rank_table *table);
/* Returns false if some ranks have yet to join, or if the rank was ready already. */
bool rank_table_mark_ready(struct rank_table *table, int rank);
/* Names the ranks that are holding up the others, for an error message. */
const char *rank_table_report(const struct rank_table *table, char text[SETTING_TEXT_SIZE]);
void rank_table_free(struct rank_table *table);

#endif
