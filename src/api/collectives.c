/* The entry points for collectives. Each describes its two buffers, and shared code checks the call
 * and issues it. */
#include "api/buffers.h"
#include "api/group.h"
#include "api/report.h"
#include "base/lock.h"
#include "comm/user_op.h"
#include "core/progress.h"
#include "net/peer_info.h"
#include "schedule/executor.h"

#include <stdlib.h>

_Static_assert(MAX_RANKS <= REDUCE_MAX_RANKS, "integer averages are exact in the largest job");

/* Which ranks use a buffer, and how it is divided. */
enum layout {
  WHOLE,
  BY_RANK,
  UNEVEN,
  WHOLE_AT_ROOT,
  BY_RANK_AT_ROOT,
  UNEVEN_AT_ROOT,
  WHOLE_AFTER_RANK_0
};

/* The send or the receive buffer, as the caller gave it. */
struct side {
  const void *data;
  enum layout layout;
  size_t count;
  const size_t *counts, *offsets;
};

struct arguments {
  enum collective collective;
  struct side send, recv;
  ecclDataType_t type;
  ecclRedOp_t op;
  int root;
  const struct signature *announced; /* replaces the call's own; usually NULL */
};

static inline bool is_uneven(const struct side *side) {
  return side->layout == UNEVEN || side->layout == UNEVEN_AT_ROOT;
}

static struct buffer buffer_of(const char *name, const struct side *side, const struct call *call) {
  bool is_only_at_root = side->layout == WHOLE_AT_ROOT || side->layout == BY_RANK_AT_ROOT ||
                         side->layout == UNEVEN_AT_ROOT;
  if (is_only_at_root ? call->rank != call->signature.root
                      : side->layout == WHOLE_AFTER_RANK_0 && call->rank == 0)
    return (struct buffer){name, side->data, .count = side->count};
  bool is_whole =
      side->layout == WHOLE || side->layout == WHOLE_AT_ROOT || side->layout == WHOLE_AFTER_RANK_0;
  return (struct buffer){name,         side->data,      is_whole ? 1 : call->size,
                         side->count,  is_uneven(side), side->counts,
                         side->offsets};
}

static ecclResult_t check_op(ecclComm_t comm, ecclRedOp_t op, struct call *call,
                             struct error *error) {
  ecclDataType_t type = (ecclDataType_t)call->signature.type;
  call->accumulator_size = type_accumulator_size(type, op);
  call->signature.op = (uint8_t)op;
  if (reduce_supports(type, op))
    return ecclSuccess;
  if (op >= FIRST_USER_OP)
    return user_op_apply(comm, op, call, error);
  return error_set(error, ecclInvalidArgument, "%s has no op %d (%s)", type_name(type), (int)op,
                   reduce_op_name(op));
}

/* Checks the block that this rank sends to itself. If all ranks have the same array of counts, it
 * puts their sum and digest into the signature. */
static ecclResult_t check_uneven(struct call *call, struct error *error) {
  bool sends_uneven = call->input_blocks.counts != NULL;
  bool receives_uneven = call->output_blocks.counts != NULL;
  size_t sent = block_count(&call->input_blocks, sends_uneven ? call->rank : 0);
  size_t received = block_count(&call->output_blocks, receives_uneven ? call->rank : 0);
  size_t width = size_max(call->signature.width, 1);
  if (sent != received)
    return error_set(error, ecclInvalidArgument,
                     "rank %d sends itself %zu elements, but expects %zu from itself", call->rank,
                     sent * width, received * width);
  if (signature_has_pairwise_counts(&call->signature))
    return ecclSuccess;
  const struct blocks *agreed = sends_uneven ? &call->input_blocks : &call->output_blocks;
  call->signature.count = agreed->total * width;
  call->signature.digest =
      signature_digest(hash_bytes(HASH_START, agreed->counts, (size_t)call->size * sizeof(size_t)));
  return ecclSuccess;
}

/* Checks the arguments, and fills in `call` from them. The caller frees `*arrays` after the call.
 */
static ecclResult_t describe(const struct arguments *arguments, ecclComm_t comm, struct call *call,
                             size_t **arrays, struct error *error) {
  call->rank = comm->context->rank;
  call->size = comm->context->size;
  call->signature = (struct signature){.collective = (uint8_t)arguments->collective,
                                       .count = arguments->send.count,
                                       .root = arguments->root,
                                       .type = (uint8_t)arguments->type};
  if (signature_has_pairwise_counts(&call->signature))
    call->signature.count = 0;
  TRY(buffer_check_type(arguments->type, &call->element_size, error));
  call->accumulator_size = call->element_size;
  if (collective_traits[arguments->collective].reduces)
    TRY(check_op(comm, arguments->op, call, error));
  if (arguments->root < 0 || arguments->root >= call->size)
    return error_set(error, ecclInvalidArgument, "root %d is not one of the %d ranks",
                     arguments->root, call->size);
  struct buffer input = buffer_of("send", &arguments->send, call);
  struct buffer output = buffer_of("recv", &arguments->recv, call);
  if (call->signature.width > 1) {
    TRY(buffer_count_in_items(&input, call->signature.width, arrays, error));
    TRY(buffer_count_in_items(&output, call->signature.width, arrays, error));
  }
  TRY(buffers_attach(&input, &output, call, error));
  if (arguments->announced)
    call->signature = *arguments->announced;
  return call_is_uneven(call) ? check_uneven(call, error) : ecclSuccess;
}

static ecclResult_t issue_checked(const char *name, struct request *request, ecclComm_t comm,
                                  ecclStream_t stream) {
  struct group *group = group_current();
  if (stream || group) {
    struct group_entry spare;
    struct group_entry *entry = group_next_entry(group, &spare);
    group_entry_init(entry, ENTRY_COLLECTIVE, comm, stream);
    entry->operation = operation_for_collective(&request->call);
    return entry->operation ? group_issue(name, group, entry) : group_reject_no_memory(name, entry);
  }
  struct error error;
  comm_lock(comm->context);
  ecclResult_t result = comm_run(comm, request, &error);
  library_unlock();
  return result ? report_outcome(name, &error) : ecclSuccess;
}

__attribute__((noinline)) static ecclResult_t check_and_issue(const char *name,
                                                              const struct arguments *arguments,
                                                              ecclComm_t comm,
                                                              ecclStream_t stream) {
  struct request request;
  request.kind = REQUEST_COLLECTIVE;
  struct error error;
  size_t *arrays = NULL;
  ecclResult_t result = comm ? describe(arguments, comm, &request.call, &arrays, &error)
                             : error_set(&error, ecclInvalidArgument, "comm is NULL");
  result =
      result ? group_reject(name, comm, true, &error) : issue_checked(name, &request, comm, stream);
  free(arrays);
  return result;
}

/* The count under which the plan cache has the call, if its arguments are valid. */
static inline size_t key_count(const struct arguments *arguments, int ranks) {
  const struct side *side = is_uneven(&arguments->send) ? &arguments->send : &arguments->recv;
  if (!is_uneven(side))
    return side->count;
  size_t longest = 0;
  if (!collective_traits[arguments->collective].has_pairwise_counts && side->counts)
    for (int rank = 0; rank < ranks; rank++)
      longest = size_max(longest, side->counts[rank]);
  return longest;
}

static inline struct blocks blocks_given(const struct side *side) {
  return (struct blocks){side->counts, side->offsets, .longest = side->count};
}

/* A blocking call that has a cached plan skips the checks, which it passed when the plan was made.
 * Inlining this into each entry point keeps `arguments` out of memory on that path. */
static inline __attribute__((always_inline)) ecclResult_t
issue(const char *name, const struct arguments *arguments, ecclComm_t comm, ecclStream_t stream) {
  if (!comm || stream || group_current())
    return check_and_issue(name, arguments, comm, stream);
  struct plan_key key = plan_key(arguments->collective, key_count(arguments, comm->context->size),
                                 arguments->type, arguments->op, arguments->root);
  struct given_blocks given = {blocks_given(&arguments->send), blocks_given(&arguments->recv)};
  bool has_arrays = is_uneven(&arguments->send) || is_uneven(&arguments->recv);
  struct error error;
  struct arena *arena = comm_lock(comm->context);
  bool has_run =
      !comm_check_usable(comm, &error) && !progress_check_may_block(&error) &&
      (arguments->op < FIRST_USER_OP || user_op_exists(comm, arguments->op)) &&
      executor_run_cached(comm->context, &key, arguments->send.data, (void *)arguments->recv.data,
                          has_arrays ? &given : NULL, &error);
  arena_unlock(arena);
  if (!has_run)
    return check_and_issue(name, arguments, comm, stream);
  return error.result ? report_outcome(name, &error) : ecclSuccess;
}

static struct side even(const void *data, enum layout layout, size_t count) {
  return (struct side){data, layout, count, NULL, NULL};
}

static struct side uneven(const void *data, enum layout layout, const size_t *counts,
                          const size_t *offsets) {
  return (struct side){data, layout, 0, counts, offsets};
}

/* A quicker form of `describe` that accepts every valid all-reduce with a built-in op. It matters
 * in a group, where a small call costs less to run fused than `describe` takes. */
static bool is_plain_all_reduce(const void *send, const void *recv, size_t count,
                                ecclDataType_t type, ecclRedOp_t op) {
  if ((count && (!send || !recv)) || !reduce_supports(type, op) || count > BUFFER_MAX_COUNT)
    return false;
  size_t bytes = count * type_size(type);
  return send == recv || !bytes_overlap(send, bytes, recv, bytes);
}

ecclResult_t ecclAllReduce(const void *send, void *recv, size_t count, ecclDataType_t type,
                           ecclRedOp_t op, ecclComm_t comm, ecclStream_t stream) {
  struct group *group = group_current();
  if ((group || stream) && comm && is_plain_all_reduce(send, recv, count, type, op)) {
    struct group_entry spare;
    struct group_entry *entry = group_next_entry(group, &spare);
    group_entry_init(entry, ENTRY_ALL_REDUCE, comm, stream);
    entry->all_reduce = (struct all_reduce_args){buffer_address(send), buffer_address(recv),
                                                 count * type_size(type), type, op};
    return group_issue(__func__, group, entry);
  }
  struct arguments arguments = {COLLECTIVE_ALL_REDUCE, even(send, WHOLE, count),
                                even(recv, WHOLE, count), .type = type, .op = op};
  return issue(__func__, &arguments, comm, stream);
}

ecclResult_t ecclReduce(const void *send, void *recv, size_t count, ecclDataType_t type,
                        ecclRedOp_t op, int root, ecclComm_t comm, ecclStream_t stream) {
  struct arguments arguments = {COLLECTIVE_REDUCE,
                                even(send, WHOLE, count),
                                even(recv, WHOLE_AT_ROOT, count),
                                .type = type,
                                .op = op,
                                .root = root};
  return issue(__func__, &arguments, comm, stream);
}

ecclResult_t ecclScan(const void *send, void *recv, size_t count, ecclDataType_t type,
                      ecclRedOp_t op, ecclComm_t comm, ecclStream_t stream) {
  struct arguments arguments = {COLLECTIVE_SCAN, even(send, WHOLE, count), even(recv, WHOLE, count),
                                .type = type, .op = op};
  return issue(__func__, &arguments, comm, stream);
}

ecclResult_t ecclExscan(const void *send, void *recv, size_t count, ecclDataType_t type,
                        ecclRedOp_t op, ecclComm_t comm, ecclStream_t stream) {
  struct arguments arguments = {COLLECTIVE_EXSCAN, even(send, WHOLE, count),
                                even(recv, WHOLE_AFTER_RANK_0, count), .type = type, .op = op};
  return issue(__func__, &arguments, comm, stream);
}

ecclResult_t ecclBroadcast(const void *send, void *recv, size_t count, ecclDataType_t type,
                           int root, ecclComm_t comm, ecclStream_t stream) {
  struct arguments arguments = {COLLECTIVE_BROADCAST, even(send, WHOLE_AT_ROOT, count),
                                even(recv, WHOLE, count), .type = type, .root = root};
  return issue(__func__, &arguments, comm, stream);
}

ecclResult_t ecclAllGather(const void *send, void *recv, size_t sendcount, ecclDataType_t type,
                           ecclComm_t comm, ecclStream_t stream) {
  struct arguments arguments = {COLLECTIVE_ALL_GATHER, even(send, WHOLE, sendcount),
                                even(recv, BY_RANK, sendcount), .type = type};
  return issue(__func__, &arguments, comm, stream);
}

ecclResult_t ecclAllGatherV(const void *send, size_t sendcount, void *recv,
                            const size_t *recvcounts, const size_t *recvoffsets,
                            ecclDataType_t type, ecclComm_t comm, ecclStream_t stream) {
  struct arguments arguments = {COLLECTIVE_ALL_GATHER_V, even(send, WHOLE, sendcount),
                                uneven(recv, UNEVEN, recvcounts, recvoffsets), .type = type};
  return issue(__func__, &arguments, comm, stream);
}

ecclResult_t ecclGather(const void *send, void *recv, size_t count, ecclDataType_t type, int root,
                        ecclComm_t comm, ecclStream_t stream) {
  struct arguments arguments = {COLLECTIVE_GATHER, even(send, WHOLE, count),
                                even(recv, BY_RANK_AT_ROOT, count), .type = type, .root = root};
  return issue(__func__, &arguments, comm, stream);
}

ecclResult_t ecclGatherV(const void *send, size_t sendcount, void *recv, const size_t *recvcounts,
                         const size_t *recvoffsets, ecclDataType_t type, int root, ecclComm_t comm,
                         ecclStream_t stream) {
  struct arguments arguments = {COLLECTIVE_GATHER_V, even(send, WHOLE, sendcount),
                                uneven(recv, UNEVEN_AT_ROOT, recvcounts, recvoffsets), .type = type,
                                .root = root};
  return issue(__func__, &arguments, comm, stream);
}

ecclResult_t ecclReduceScatter(const void *send, void *recv, size_t recvcount, ecclDataType_t type,
                               ecclRedOp_t op, ecclComm_t comm, ecclStream_t stream) {
  struct arguments arguments = {COLLECTIVE_REDUCE_SCATTER, even(send, BY_RANK, recvcount),
                                even(recv, WHOLE, recvcount), .type = type, .op = op};
  return issue(__func__, &arguments, comm, stream);
}

ecclResult_t ecclReduceScatterV(const void *send, const size_t *sendcounts,
                                const size_t *sendoffsets, void *recv, size_t recvcount,
                                ecclDataType_t type, ecclRedOp_t op, ecclComm_t comm,
                                ecclStream_t stream) {
  struct arguments arguments = {COLLECTIVE_REDUCE_SCATTER_V,
                                uneven(send, UNEVEN, sendcounts, sendoffsets),
                                even(recv, WHOLE, recvcount), .type = type, .op = op};
  return issue(__func__, &arguments, comm, stream);
}

ecclResult_t ecclScatter(const void *send, void *recv, size_t count, ecclDataType_t type, int root,
                         ecclComm_t comm, ecclStream_t stream) {
  struct arguments arguments = {COLLECTIVE_SCATTER, even(send, BY_RANK_AT_ROOT, count),
                                even(recv, WHOLE, count), .type = type, .root = root};
  return issue(__func__, &arguments, comm, stream);
}

ecclResult_t ecclScatterV(const void *send, const size_t *sendcounts, const size_t *sendoffsets,
                          void *recv, size_t recvcount, ecclDataType_t type, int root,
                          ecclComm_t comm, ecclStream_t stream) {
  struct arguments arguments = {COLLECTIVE_SCATTER_V,
                                uneven(send, UNEVEN_AT_ROOT, sendcounts, sendoffsets),
                                even(recv, WHOLE, recvcount), .type = type, .root = root};
  return issue(__func__, &arguments, comm, stream);
}

ecclResult_t ecclAlltoAll(const void *send, void *recv, size_t count, ecclDataType_t type,
                          ecclComm_t comm, ecclStream_t stream) {
  struct arguments arguments = {COLLECTIVE_ALL_TO_ALL, even(send, BY_RANK, count),
                                even(recv, BY_RANK, count), .type = type};
  return issue(__func__, &arguments, comm, stream);
}

ecclResult_t ecclAlltoAllv(const void *send, const size_t *sendcounts, const size_t *sendoffsets,
                           ecclDataType_t sendtype, void *recv, const size_t *recvcounts,
                           const size_t *recvoffsets, ecclDataType_t recvtype, ecclComm_t comm,
                           ecclStream_t stream) {
  if (sendtype != recvtype) {
    struct error error;
    error_describe(&error, ecclInvalidArgument,
                   "sendtype is %s and recvtype is %s; they must be equal", type_name(sendtype),
                   type_name(recvtype));
    return group_reject(__func__, comm, true, &error);
  }
  struct arguments arguments = {COLLECTIVE_ALL_TO_ALL_V,
                                uneven(send, UNEVEN, sendcounts, sendoffsets),
                                uneven(recv, UNEVEN, recvcounts, recvoffsets), .type = sendtype};
  return issue(__func__, &arguments, comm, stream);
}

ecclResult_t ecclBarrier(ecclComm_t comm, ecclStream_t stream) {
  struct arguments arguments = {COLLECTIVE_BARRIER, even(NULL, WHOLE, 0), even(NULL, WHOLE, 0),
                                .type = ecclUint8};
  return issue(__func__, &arguments, comm, stream);
}

ecclResult_t ecclAnnounce(const void *send, void *recv, const char *name, size_t count,
                          ecclDataType_t type, ecclRedOp_t op, int root, ecclComm_t comm,
                          ecclStream_t stream) {
  enum collective collective = name ? collective_named(name) : COLLECTIVES;
  struct error error;
  size_t element_size = 0;
  if (collective == COLLECTIVES)
    error_describe(&error, ecclInvalidArgument, "no collective is named %s", name ? name : "NULL");
  else if ((unsigned)op >= REDUCE_OP_LIMIT)
    error_describe(&error, ecclInvalidArgument, "op %d is not built in", (int)op);
  else if (!buffer_check_type(type, &element_size, &error)) {
    struct signature announced = {.collective = (uint8_t)(COLLECTIVE_ANNOUNCED + collective),
                                  .count = count,
                                  .root = root,
                                  .type = (uint8_t)type,
                                  .op = (uint8_t)op};
    struct arguments arguments = {COLLECTIVE_ALL_GATHER, even(send, WHOLE, 1),
                                  even(recv, BY_RANK, 1), .type = ecclUint64,
                                  .announced = &announced};
    return check_and_issue(__func__, &arguments, comm, stream);
  }
  return group_reject(__func__, comm, true, &error);
}
