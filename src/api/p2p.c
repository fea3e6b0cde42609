/* The entry points for sends, receives and probes. */
#include "api/buffers.h"
#include "api/group.h"
#include "api/report.h"
#include "p2p/probe.h"

/* It also turns the peer into a rank of the parent. */
static ecclResult_t check(struct p2p_args *args, ecclComm_t comm, struct error *error) {
  if (!comm)
    return error_set(error, ecclInvalidArgument, "comm is NULL");
  size_t element_size = 0;
  TRY(buffer_check_type(args->type, &element_size, error));
  if (args->peer == ECCL_NO_PEER)
    args->count = 0;
  TRY(buffer_check_count("buf", args->buffer, args->count, error));
  args->buffer = buffer_address(args->buffer);

  bool takes_any = !args->sends && !args->exact;
  if (args->tag < 0 && !(takes_any && args->tag == ECCL_ANY_TAG))
    return error_set(error, ecclInvalidArgument, "tag %d is negative", args->tag);
  if (args->peer == ECCL_NO_PEER || (takes_any && args->peer == ECCL_ANY_SOURCE))
    return ecclSuccess;
  TRY(comm_check_peer(comm, args->peer, error));
  args->peer = context_parent_rank(comm->context, args->peer);
  return ecclSuccess;
}

static inline __attribute__((always_inline)) ecclResult_t
issue(const char *name, struct p2p_args args, ecclComm_t comm, ecclStream_t stream) {
  struct group *group = group_current();
  struct group_entry spare;
  struct group_entry *entry = group_next_entry(group, &spare);
  group_entry_init(entry, ENTRY_P2P, comm, stream);
  entry->p2p = args;
  struct error error;
  if (check(&entry->p2p, comm, &error))
    return group_reject(name, comm, false, &error);
  /* A status is written in the order of the stream, even if there is no message. */
  if (args.peer == ECCL_NO_PEER && !args.status)
    return ecclSuccess;
  return group_issue(name, group, entry);
}

ecclResult_t ecclSend(const void *buf, size_t count, ecclDataType_t type, int peer, ecclComm_t comm,
                      ecclStream_t stream) {
  return issue(__func__, (struct p2p_args){(void *)buf, count, type, peer, .sends = true}, comm,
               stream);
}

ecclResult_t ecclRecv(void *buf, size_t count, ecclDataType_t type, int peer, ecclComm_t comm,
                      ecclStream_t stream) {
  return issue(__func__, (struct p2p_args){buf, count, type, peer, .exact = true}, comm, stream);
}

ecclResult_t ecclSendTagged(const void *buf, size_t count, ecclDataType_t type, int peer, int tag,
                            ecclComm_t comm, ecclStream_t stream) {
  return issue(__func__, (struct p2p_args){(void *)buf, count, type, peer, tag, .sends = true},
               comm, stream);
}

ecclResult_t ecclRecvTagged(void *buf, size_t capacity, ecclDataType_t type, int peer, int tag,
                            ecclStatus_t *status, ecclComm_t comm, ecclStream_t stream) {
  return issue(__func__, (struct p2p_args){buf, capacity, type, peer, tag, .status = status}, comm,
               stream);
}

/* ---- Probing and cancelling ---- */

/* A group's calls have not been issued yet, so these calls would overlook them. */
static ecclResult_t check_outside_group(struct p2p_args *args, ecclComm_t comm,
                                        struct error *error) {
  if (group_current())
    return error_set(error, ecclInvalidUsage, "the call cannot be in a group");
  return check(args, comm, error);
}

static ecclResult_t probe(const char *name, enum probe kind, int peer, int tag,
                          ecclStatus_t *status, ecclComm_t comm) {
  ecclStatus_t found = {0};
  struct group_entry entry;
  group_entry_init(&entry, ENTRY_P2P, comm, NULL);
  entry.p2p = (struct p2p_args){.peer = peer, .tag = tag, .probe = kind, .status = &found};
  struct error error;
  if (check_outside_group(&entry.p2p, comm, &error))
    return group_reject(name, comm, false, &error);
  TRY(group_launch(name, &entry, 1, true));
  if (found.source == ECCL_NO_PEER && peer != ECCL_NO_PEER)
    return ecclInProgress;
  if (status)
    *status = found;
  return ecclSuccess;
}

ecclResult_t ecclProbe(int peer, int tag, ecclStatus_t *status, ecclComm_t comm) {
  return probe(__func__, PROBE_WAITING, peer, tag, status, comm);
}

ecclResult_t ecclTryProbe(int peer, int tag, ecclStatus_t *status, ecclComm_t comm) {
  return probe(__func__, PROBE_ONCE, peer, tag, status, comm);
}

ecclResult_t ecclCancelRecvs(int peer, int tag, int *cancelled, ecclComm_t comm) {
  struct p2p_args args = {.peer = peer, .tag = tag};
  struct error error;
  if (check_outside_group(&args, comm, &error) || comm_check_generation(comm, &error))
    return group_reject(__func__, comm, false, &error);
  library_lock();
  int count = receives_cancel_posted(comm->context, args.peer, tag);
  library_unlock();
  if (cancelled)
    *cancelled = count;
  return ecclSuccess;
}
