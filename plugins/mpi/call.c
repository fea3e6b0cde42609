#include "call.h"

#include <stdlib.h>
#include <string.h>

static char *block_of(const struct blocks *blocks, int block) {
  return blocks->offsets[block] ? blocks->data + blocks->offsets[block] : blocks->data;
}

static ecclResult_t copy(void *to, const void *from, size_t bytes) {
  if (!bytes || to == from)
    return ecclSuccess;
  if (!to || !from) {
    ecclLog(ecclLogError, "a buffer of an MPI collective is NULL");
    return ecclInvalidArgument;
  }
  memcpy(to, from, bytes);
  return ecclSuccess;
}

/* MPI lets a block of an uneven gather or scatter be shorter than its receiver allows, which
 * ecclGatherV and ecclScatterV do not. So both are built from sends and receives of bytes. */
static ecclResult_t gather_uneven(const struct call *call, ecclComm_t comm) {
  const struct blocks *all = &call->recv;
  if (!all->number)
    return ecclSend(call->send.data, call->count, ecclUint8, call->root, comm, NULL);
  ecclResult_t result = copy(block_of(all, call->root), call->send.data, call->count);
  if (result != ecclSuccess)
    return result;
  ecclStatus_t *statuses = NULL;
  if (call->received && !(statuses = calloc((size_t)all->number, sizeof *statuses)))
    return ecclSystemError;
  ecclGroupStart();
  for (int peer = 0; peer < all->number; peer++)
    if (peer != call->root)
      ecclRecvTagged(block_of(all, peer), all->counts[peer], ecclUint8, peer, 0,
                     statuses ? &statuses[peer] : NULL, comm, NULL);
  result = ecclGroupEnd();
  for (int peer = 0; statuses && result == ecclSuccess && peer < all->number; peer++)
    call->received[peer] = peer == call->root ? call->count : statuses[peer].count;
  free(statuses);
  return result;
}

static ecclResult_t send_blocks(const struct call *call, ecclComm_t comm) {
  const struct blocks *all = &call->send;
  ecclResult_t result = copy(call->recv.data, block_of(all, call->root), call->count);
  if (result != ecclSuccess)
    return result;
  ecclGroupStart();
  for (int peer = 0; peer < all->number; peer++)
    if (peer != call->root)
      ecclSend(block_of(all, peer), all->counts[peer], ecclUint8, peer, comm, NULL);
  return ecclGroupEnd();
}

static ecclResult_t scatter_uneven(const struct call *call, ecclComm_t comm) {
  ecclStatus_t status = {.count = call->count};
  ecclResult_t result = call->send.number ? send_blocks(call, comm)
                                          : ecclRecvTagged(call->recv.data, call->count, ecclUint8,
                                                           call->root, 0, &status, comm, NULL);
  if (result == ecclSuccess && call->received)
    *call->received = status.count;
  return result;
}

ecclResult_t call_issue(const struct call *call, ecclComm_t comm) {
  const struct blocks *send = &call->send;
  const struct blocks *recv = &call->recv;
  size_t count = call->count;
  ecclDataType_t type = call->type;
  if (call->local_error != ecclSuccess)
    return call->local_error;
  switch (call->kind) {
  case CALL_BARRIER:
    return ecclBarrier(comm, NULL);
  case CALL_ALL_REDUCE:
    return ecclAllReduce(send->data, recv->data, count, type, call->op, comm, NULL);
  case CALL_ALL_GATHER:
    return ecclAllGather(send->data, recv->data, count, type, comm, NULL);
  case CALL_ALL_TO_ALL:
    return ecclAlltoAll(send->data, recv->data, count, type, comm, NULL);
  case CALL_REDUCE_SCATTER:
    return ecclReduceScatter(send->data, recv->data, count, type, call->op, comm, NULL);
  case CALL_BROADCAST: {
    char *data = send->number ? send->data : recv->data;
    return ecclBroadcast(data, data, count, type, call->root, comm, NULL);
  }
  case CALL_REDUCE:
    return ecclReduce(send->data, recv->data, count, type, call->op, call->root, comm, NULL);
  case CALL_SCAN:
    return ecclScan(send->data, recv->data, count, type, call->op, comm, NULL);
  case CALL_EXSCAN:
    return ecclExscan(send->data, recv->data, count, type, call->op, comm, NULL);
  case CALL_GATHER:
    return ecclGather(send->data, recv->data, count, type, call->root, comm, NULL);
  case CALL_GATHER_V:
    return gather_uneven(call, comm);
  case CALL_SCATTER:
    return ecclScatter(send->data, recv->data, count, type, call->root, comm, NULL);
  case CALL_SCATTER_V:
    return scatter_uneven(call, comm);
  case CALL_ALL_GATHER_V:
    return ecclAllGatherV(send->data, count, recv->data, recv->counts, recv->offsets, type, comm,
                          NULL);
  case CALL_ALL_TO_ALL_V:
    return ecclAlltoAllv(send->data, send->counts, send->offsets, type, recv->data, recv->counts,
                         recv->offsets, type, comm, NULL);
  case CALL_REDUCE_SCATTER_V:
    return ecclReduceScatterV(send->data, send->counts, send->offsets, recv->data, count, type,
                              call->op, comm, NULL);
  }
  return ecclInternalError;
}
