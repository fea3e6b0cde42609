/* The steps of ecclCommInitRank, for calls that come by their id, rank and size in another way. */
#ifndef ECCL_COMM_JOIN_H
#define ECCL_COMM_JOIN_H

#include "bootstrap/id.h"
#include "comm/create.h"

ecclResult_t join_check_rank(int rank, int size, struct error *error);
/* The `run` of a setup whose `init` is filled in. */
ecclResult_t join_run(struct comm_create *create, struct error *error);
/* Tells the other ranks why this one cannot join, or they would wait until their timeout. */
ecclResult_t report_failure(const struct comm_create *create, const struct error *reason);

/* Clears the result and reads the configuration. Leaves a fault of either in the setup's error. */
void init_configure(struct comm_create *create, const ecclConfig_t *config);

typedef ecclResult_t id_broadcast(void *argument, struct id_message *id_message,
                                  struct error *error);
/* Has rank 0 make an id, and gives it to all. A rank whose setup holds an error takes part too, so
 * that the others hear of it. */
ecclResult_t join_share_id(struct comm_create *create, id_broadcast *broadcast, void *argument,
                           struct error *error);

#endif
