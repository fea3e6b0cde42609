#include "collective.h"

#include "../src/base/parsing.h"

static ecclResult_t all_reduce(const struct call *call) {
  return ecclAllReduce(call->send, call->recv, call->count, call->type, call->op, call->comm,
                       call->stream);
}

static ecclResult_t reduce(const struct call *call) {
  return ecclReduce(call->send, call->recv, call->count, call->type, call->op, call->root,
                    call->comm, call->stream);
}

static ecclResult_t scan(const struct call *call) {
  return ecclScan(call->send, call->recv, call->count, call->type, call->op, call->comm,
                  call->stream);
}

static ecclResult_t exscan(const struct call *call) {
  return ecclExscan(call->send, call->recv, call->count, call->type, call->op, call->comm,
                    call->stream);
}

static ecclResult_t broadcast(const struct call *call) {
  return ecclBroadcast(call->send, call->recv, call->count, call->type, call->root, call->comm,
                       call->stream);
}

static ecclResult_t all_gather(const struct call *call) {
  return ecclAllGather(call->send, call->recv, call->count, call->type, call->comm, call->stream);
}

static ecclResult_t reduce_scatter(const struct call *call) {
  return ecclReduceScatter(call->send, call->recv, call->count, call->type, call->op, call->comm,
                           call->stream);
}

static ecclResult_t all_to_all(const struct call *call) {
  return ecclAlltoAll(call->send, call->recv, call->count, call->type, call->comm, call->stream);
}

static ecclResult_t gather(const struct call *call) {
  return ecclGather(call->send, call->recv, call->count, call->type, call->root, call->comm,
                    call->stream);
}

static ecclResult_t scatter(const struct call *call) {
  return ecclScatter(call->send, call->recv, call->count, call->type, call->root, call->comm,
                     call->stream);
}

static ecclResult_t all_gather_v(const struct call *call) {
  return ecclAllGatherV(call->send, call->counts[call->rank], call->recv, call->counts,
                        call->offsets, call->type, call->comm, call->stream);
}

static ecclResult_t reduce_scatter_v(const struct call *call) {
  return ecclReduceScatterV(call->send, call->counts, call->offsets, call->recv,
                            call->counts[call->rank], call->type, call->op, call->comm,
                            call->stream);
}

static ecclResult_t all_to_all_v(const struct call *call) {
  return ecclAlltoAllv(call->send, call->counts, call->offsets, call->type, call->recv,
                       call->counts, call->offsets, call->type, call->comm, call->stream);
}

static ecclResult_t gather_v(const struct call *call) {
  return ecclGatherV(call->send, call->counts[call->rank], call->recv, call->counts, call->offsets,
                     call->type, call->root, call->comm, call->stream);
}

static ecclResult_t scatter_v(const struct call *call) {
  return ecclScatterV(call->send, call->counts, call->offsets, call->recv, call->counts[call->rank],
                      call->type, call->root, call->comm, call->stream);
}

static ecclResult_t barrier(const struct call *call) {
  return ecclBarrier(call->comm, call->stream);
}

/* A rejected call fails its whole group, so only the result of ecclGroupEnd needs checking. */
static ecclResult_t exchange(const struct call *call, int target, int source) {
  ecclGroupStart();
  ecclSend(call->send, call->count, call->type, target, call->comm, call->stream);
  ecclRecv(call->recv, call->count, call->type, source, call->comm, call->stream);
  return ecclGroupEnd();
}

static ecclResult_t sendrecv(const struct call *call) {
  return exchange(call, next_rank(call), previous_rank(call));
}

/* Each even-numbered rank sends to the next rank, which then answers. So no two copies of one rank
 * overlap. A rank without a partner sends to itself. */
static ecclResult_t ping_pong(const struct call *call) {
  int peer = partner_rank(call);
  if (peer == call->rank)
    return exchange(call, peer, peer);
  ecclResult_t result = ecclSuccess;
  for (int turn = 0; turn < 2 && result == ecclSuccess; turn++)
    result = turn == call->rank % 2
                 ? ecclSend(call->send, call->count, call->type, peer, call->comm, call->stream)
                 : ecclRecv(call->recv, call->count, call->type, peer, call->comm, call->stream);
  return result;
}

const struct collective collectives[] = {
    {"all_reduce", FLOW_WHOLE, REDUCES, 2, all_reduce},
    {"reduce", FLOW_WHOLE, REDUCES | TO_ROOT, 0, reduce},
    {"scan", FLOW_WHOLE, REDUCES | INCLUSIVE_PREFIX, 0, scan},
    {"exscan", FLOW_WHOLE, REDUCES | EXCLUSIVE_PREFIX, 0, exscan},
    {"broadcast", FLOW_WHOLE, FROM_ROOT, 0, broadcast},
    {"all_gather", FLOW_GATHER, 0, 1, all_gather},
    {"reduce_scatter", FLOW_SCATTER, REDUCES, 1, reduce_scatter},
    {"all_to_all", FLOW_EXCHANGE, 0, 1, all_to_all},
    {"gather", FLOW_GATHER, TO_ROOT, 1, gather},
    {"scatter", FLOW_SCATTER, FROM_ROOT, 1, scatter},
    {"all_gather_v", FLOW_GATHER, UNEVEN, 1, all_gather_v},
    {"reduce_scatter_v", FLOW_SCATTER, REDUCES | UNEVEN, 1, reduce_scatter_v},
    {"all_to_all_v", FLOW_EXCHANGE, UNEVEN | NOT_TUNED, 1, all_to_all_v},
    {"gather_v", FLOW_GATHER, TO_ROOT | UNEVEN | NOT_TUNED, 1, gather_v},
    {"scatter_v", FLOW_SCATTER, FROM_ROOT | UNEVEN | NOT_TUNED, 1, scatter_v},
    {"barrier", FLOW_NONE, NEVER_IN_PLACE, 0, barrier},
    {"sendrecv", FLOW_WHOLE, NEVER_IN_PLACE | NOT_TUNED, 0, sendrecv},
    {"ping_pong", FLOW_WHOLE, NEVER_IN_PLACE | NOT_TUNED | ROUND_TRIP, 0, ping_pong},
    {.name = NULL},
};

const struct collective *collective_named(const char *name) {
  for (const struct collective *collective = collectives; collective->name; collective++)
    if (names_are_equal(name, collective->name))
      return collective;
  return NULL;
}

double collective_bus_factor(const struct collective *collective, int nranks) {
  if (collective->traits & ROUND_TRIP)
    return 2;
  return collective->ring_passes ? collective->ring_passes * (nranks - 1.0) / nranks : 1;
}
