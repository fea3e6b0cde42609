/* Creates a communicator whose ranks meet at the root of a unique id. Every initialisation but
 * ecclCommInitAll ends here, and so does a grow. Called by api/create.c and comm/. Its state is in
 * the request. */
#ifndef ECCL_COMM_JOIN_H
#define ECCL_COMM_JOIN_H

#include "comm/create.h"

ecclResult_t join_check_size(int size, struct error *error);
ecclResult_t join_check_rank(int rank, int size, struct error *error);

/* The `run` of a request whose `join` is filled in. If the request has an error, or this rank fails
 * by itself, it tells the other ranks why, provided that it has the id. */
ecclResult_t join_run(struct comm_create *create, struct error *error);

typedef ecclResult_t join_broadcast(void *argument, struct id_message *message,
                                    struct error *error);
/* Has rank 0 make an id, and broadcasts it. A request that has an error takes part too, so that the
 * other ranks do not wait. Leaves any failure in the request, and returns whether the broadcast
 * itself succeeded. Called without the library lock. */
bool join_share_id(struct comm_create *create, join_broadcast *broadcast, void *argument);

#endif
