/* A communicator's life on this rank. Every way of creating one takes the same three steps:
 *   open     gives this rank its peer_info, which the caller exchanges with the other ranks;
 *   bind     gives the communicator the peer_info of all ranks;
 *   connect  starts the failure detector and proves the fabric, once every rank is bound.
 *
 * The rest of comm/ and api/ call it with the library lock, which all but comm_bind may release. */
#ifndef ECCL_COMM_OPEN_H
#define ECCL_COMM_OPEN_H

#include "comm/comm.h"

/* A configuration with nothing left unset. */
struct comm_options {
  int timeout_ms;
  struct idle_function idle;
  struct call_threads threads;
  struct preferences preferences;
  char name[COMM_NAME_SIZE];
  bool may_span_hosts; /* its ranks meet through an id, and so could be anywhere */
};

ecclResult_t comm_open(const struct settings *settings, const struct comm_options *options,
                       struct ecclComm **comm, struct error *error);
/* `oversubscription` is that of the communicator that this one is made from, or 0. */
ecclResult_t comm_bind(struct ecclComm *comm, int rank, int size, const struct peer_info *infos,
                       double oversubscription, struct error *error);
/* Fails only for a cause on this rank. A peer's death leaves a communicator that can be shrunk. */
ecclResult_t comm_connect(struct ecclComm *comm, const struct settings *settings,
                          struct error *error);
/* Opens and binds all ranks of a communicator in this process. `comms` starts as NULLs, and is left
 * so after a failure. */
ecclResult_t comm_open_all(const struct settings *settings, const struct comm_options *options,
                           ecclComm_t *comms, int size, struct error *error);

/* Fails the handle's pending and later calls on all ranks. */
void comm_revoke(struct ecclComm *comm);
/* Fails the calls of a parent on this rank and closes it. A pair is only revoked. */
void comm_abort(struct ecclComm *comm);
/* Waits for the requests of the handle, and returns its error. A parent takes no more calls. */
ecclResult_t comm_finalize(struct ecclComm *comm, struct error *error);
/* Finalizes a parent, tells its peers that it has left, and drops the reference of comm_open. */
void comm_close(struct ecclComm *comm);

#endif
