/* The handle of a communicator. Called with the library lock. */
#ifndef ECCL_COMM_COMM_H
#define ECCL_COMM_COMM_H

#include "collectives/selector.h"
#include "core/context.h"

#define COMM_SHORTCUTS 32

/* A configuration with nothing left unset. */
struct options {
  int timeout_ms;
  struct idle_function idle;
  struct preferences preferences;
  char name[CONTEXT_NAME_SIZE];
  bool may_span_hosts; /* its ranks meet by an id, and so could be anywhere */
};

struct ecclComm {
  struct comm_context *context;
  struct ecclComm *owner;  /* a pair's parent; any other's own self */
  struct ecclComm **pairs; /* by peer */
  unsigned generation;
  int references;
  bool is_revoked_here;              /* by ecclCommRevoke */
  struct ecclComm *copy;             /* stands in for it during a split, once it is revoked */
  uint32_t batched_collectives;      /* in the batch that is being issued */
  struct device_op *first_device_op; /* in the device job that is being prepared */
  struct list user_ops;
  struct selector selector;
  struct shortcut *shortcuts[COMM_SHORTCUTS];
  struct error last_rejection;
};

/* A communicator is opened, which gives it a card, bound to the cards of all, and launched. */
ecclResult_t comm_open(const struct settings *settings, const struct options *options,
                       struct ecclComm **comm, struct error *error);
/* `crowding` is that of the parent communicator, or 0. */
ecclResult_t comm_bind(struct ecclComm *comm, int rank, int size, const struct peer_info *infos,
                       double oversubscription, struct error *error);
void comm_close(struct ecclComm *comm);

/* Keeps the memory of a handle that another thread might abort. */
void comm_hold(struct ecclComm *comm);
void comm_drop(struct ecclComm *comm);

static inline ecclResult_t comm_check_peer(const struct ecclComm *comm, int peer,
                                           struct error *error) {
  if (peer >= 0 && peer < comm->context->size)
    return ecclSuccess;
  return error_set(error, ecclInvalidArgument, "peer %d is not one of the %d ranks", peer,
                   comm->context->size);
}

/* Fails in a forked child. */
ecclResult_t comm_check_generation(const struct ecclComm *comm, struct error *error);
/* Fails unless the communicator still takes calls. */
ecclResult_t comm_check_usable(const struct ecclComm *comm, struct error *error);

static inline const struct peer_info *comm_peer_info(const struct ecclComm *comm) {
  return &comm->context->shared->table.info;
}

#endif
