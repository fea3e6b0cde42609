/* Blocking sends and receives on one communicator, as the caller gave them. Making operations of
 * them takes longer than the courier does to carry a short one, so a group begins with these. */
#ifndef ECCL_STREAM_P2P_GROUP_H
#define ECCL_STREAM_P2P_GROUP_H

#include "stream/operation.h"

/* Enough for an exchange with all faces and edges of a cube. */
#define MAILBAG_CAPACITY 36

struct mailbag {
  struct ecclComm *comm;
  int count;
  struct p2p_args args[MAILBAG_CAPACITY];
};

/* NULL if the bag is full, or is another communicator's. */
static inline struct p2p_args *mailbag_add(struct mailbag *bag, struct ecclComm *comm) {
  if (bag->count && (bag->comm != comm || bag->count == MAILBAG_CAPACITY))
    return NULL;
  bag->comm = comm;
  return &bag->args[bag->count++];
}

/* With the library lock. Has the courier carry what it can, and returns how many are left, which
 * it moves to the front. */
int mail_carry(struct ecclComm *comm, struct p2p_args *args, int count);

void mail_describe(const struct p2p_args *args, struct ecclComm *comm, struct ecclStream *stream,
                   struct operation *operation);

#endif
