#include "support/call.h"

#include "support/check.h"
#include "support/random.h"
#include "support/tables.h"

/* A block's contents repeat after PERIOD elements, so filling and checking run at the speed of
 * memory. PERIOD is prime, so it divides no chunk size. */
enum { PERIOD = 127, GUARD_BYTES = 128, GUARD = 0xa5, EVERY_RANK = -1 };

/* How many blocks a buffer has. */
enum extent { NONE, ONE, EACH, ONE_AT_ROOT, EACH_AT_ROOT, ONE_AFTER_RANK_0 };

static const struct shape {
  const char *name;
  enum extent send, recv;
  bool uneven;
} shapes[KIND_COUNT] = {
    [ALL_REDUCE] = {"all_reduce", ONE, ONE, false},
    [REDUCE] = {"reduce", ONE, ONE_AT_ROOT, false},
    [REDUCE_SCATTER] = {"reduce_scatter", EACH, ONE, false},
    [REDUCE_SCATTER_V] = {"reduce_scatter_v", EACH, ONE, true},
    [SCAN] = {"scan", ONE, ONE, false},
    [EXSCAN] = {"exscan", ONE, ONE_AFTER_RANK_0, false},
    [BROADCAST] = {"broadcast", ONE_AT_ROOT, ONE, false},
    [ALL_GATHER] = {"all_gather", ONE, EACH, false},
    [ALL_GATHER_V] = {"all_gather_v", ONE, EACH, true},
    [GATHER] = {"gather", ONE, EACH_AT_ROOT, false},
    [GATHER_V] = {"gather_v", ONE, EACH_AT_ROOT, true},
    [SCATTER_V] = {"scatter_v", EACH_AT_ROOT, ONE, true},
    [SCATTER] = {"scatter", EACH_AT_ROOT, ONE, false},
    [ALL_TO_ALL] = {"all_to_all", EACH, EACH, false},
    [ALL_TO_ALL_V] = {"all_to_all_v", EACH, EACH, true},
    [BARRIER] = {"barrier", NONE, NONE, false},
    [SHIFT] = {"send", ONE, ONE, false},
};

static bool per_rank(enum extent extent) {
  return extent == EACH || extent == EACH_AT_ROOT;
}

const char *kind_name(enum kind kind) {
  return shapes[kind].name;
}

int kind_blocks(enum kind kind, int ranks) {
  return per_rank(shapes[kind].send) || per_rank(shapes[kind].recv) ? ranks : 1;
}

struct call call_draw(enum kind kind, uint64_t *random) {
  struct call call = {.kind = kind, .type = every_type[draw_below(random, TYPE_COUNT)]};
  do
    call.op = every_op[draw_below(random, OP_COUNT)];
  while (call.op == PREMUL_SUM || !type_has_op(call.type, call.op));
  call.root = (int)draw_below(random, INT_MAX);
  call.in_place = draw_below(random, 2);
  call.null_if_unused = draw_below(random, 2);
  call.seed = draw_below(random, 1000000);
  return call;
}

static void describe_call(const struct call *call) {
  describe("%s on %d ranks, count %zu, type %d, op %d, root %d, %s place, seed %llu",
           kind_name(call->kind), call->ranks, call->count, call->type, call->op, call->root,
           call->in_place ? "in" : "out of", (unsigned long long)call->seed);
}

/* ---- Contents: a block is named by its source and by its index in the source's buffer ---- */

static size_t block_count(const struct call *call, int source, int index) {
  if (!shapes[call->kind].uneven)
    return call->count;
  if (call->kind == REDUCE_SCATTER_V)
    source = 0;
  /* In place, what goes to a peer is as long as what comes from it. */
  bool swaps = call->in_place && source > index;
  int name = swaps ? index * RANK_CAPACITY + source : source * RANK_CAPACITY + index;
  uint64_t bits = mix(~call->seed, name);
  size_t choices[] = {0, call->count, call->count, (bits >> 2) % (call->count + 1)};
  return choices[bits % LENGTH(choices)];
}

static int terms_of(const struct call *call) {
  if (call->kind == SCAN || call->kind == EXSCAN)
    return call->rank + (call->kind == SCAN);
  return call->ranks;
}

/* Writes one period of the block, or all of a shorter block, and returns the bytes written. */
static size_t write_period(const struct call *call, int source, int index, size_t count,
                           char *out) {
  size_t size = element_size(call->type);
  size_t bytes = (count < PERIOD ? count : PERIOD) * size;
  struct reduction reduction = {call->type, call->op, call->inexact};
  uint64_t block = mix(call->seed, index);
  if (call->kind >= REDUCTION_COUNT) {
    block = mix(block, source);
    for (size_t at = 0; at < bytes; at += sizeof block)
      memcpy(out + at, &(uint64_t){mix(block, at)},
             bytes - at < sizeof block ? bytes - at : sizeof block);
  } else if (source == EVERY_RANK) {
    for (size_t at = 0; at < bytes; at += size)
      reference_result(reduction, mix(block, at), terms_of(call), out + at);
  } else {
    for (size_t at = 0; at < bytes; at += size)
      reference_input(reduction, mix(block, at), source, out + at);
  }
  return bytes;
}

static int source_of_received(const struct call *call, int block) {
  if (call->kind < REDUCTION_COUNT)
    return EVERY_RANK;
  if (call->kind == SHIFT)
    return (call->rank + call->ranks - call->root) % call->ranks;
  return per_rank(shapes[call->kind].recv) ? block : call->root;
}

static int index_of_received(const struct call *call) {
  return per_rank(shapes[call->kind].send) ? call->rank : 0;
}

/* ---- Layout ---- */

static int blocks_here(const struct call *call, enum extent extent) {
  bool root_only = extent == ONE_AT_ROOT || extent == EACH_AT_ROOT;
  if (extent == NONE || (root_only && call->rank != call->root) ||
      (extent == ONE_AFTER_RANK_0 && call->rank == 0))
    return 0;
  return per_rank(extent) ? call->ranks : 1;
}

static char *block_at(const struct call *call, const struct side *side, int block) {
  return side->data + side->offsets[block] * element_size(call->type);
}

static char *block_end(const struct call *call, const struct side *side, int block) {
  return block_at(call, side, block) + side->counts[block] * element_size(call->type);
}

/* Uneven blocks are placed out of order, with gaps between them. Each buffer gets a random
 * alignment. */
static void allocate_side(const struct call *call, struct side *side, uint64_t random) {
  bool scattered = shapes[call->kind].uneven && side->blocks > 1;
  int first = scattered ? (int)draw_below(&random, side->blocks) : 0;
  size_t end = 0;
  for (int i = 0; i < side->blocks; i++) {
    int block = side->order[i] = scattered ? (first + side->blocks - i) % side->blocks : i;
    side->offsets[block] = end + (scattered ? draw_below(&random, 3) : 0);
    end = side->offsets[block] + side->counts[block];
  }
  size_t size = element_size(call->type);
  size_t lead = GUARD_BYTES + draw_below(&random, 8) * size;
  side->memory_bytes = lead + end * size + GUARD_BYTES;
  if (call->zero_copy)
    SUCCEEDS(ecclMemAlloc((void **)&side->memory, side->memory_bytes));
  else
    side->memory = malloc(side->memory_bytes);
  CHECK(side->memory);
  side->data = side->memory + lead;
}

/* A guard is the memory before a block, or for `index` == side->blocks, after the last block. */
static char *find_guard(const struct call *call, const struct side *side, int index,
                        size_t *bytes) {
  char *start = index > 0 ? block_end(call, side, side->order[index - 1]) : side->memory;
  char *end = index < side->blocks ? block_at(call, side, side->order[index])
                                   : side->memory + side->memory_bytes;
  *bytes = (size_t)(end - start);
  return start;
}

/* A receive buffer is filled entirely, so that a result that was never written shows. */
static void fill_guards(const struct call *call) {
  if (call->recv.memory)
    memset(call->recv.memory, GUARD, call->recv.memory_bytes);
  for (int i = 0; call->send.memory && i <= call->send.blocks; i++) {
    size_t bytes;
    char *guard = find_guard(call, &call->send, i, &bytes);
    memset(guard, GUARD, bytes);
  }
}

static void place_inside(const struct call *call, struct side *inner, const struct side *outer) {
  inner->data = outer->data;
  if (inner->blocks == outer->blocks)
    memcpy(inner->offsets, outer->offsets, sizeof inner->offsets);
  else if (inner->blocks == 1)
    inner->data = block_at(call, outer, call->rank);
}

static void fill_input(const struct call *call, int block) {
  char *data = block_at(call, &call->send, block);
  size_t bytes = call->send.counts[block] * element_size(call->type);
  size_t done = write_period(call, call->rank, block, call->send.counts[block], data);
  for (; done < bytes; done *= 2)
    memcpy(data + done, data, done < bytes - done ? done : bytes - done);
}

void call_prepare(struct call *call, ecclComm_t comm) {
  call->comm = comm;
  SUCCEEDS(ecclCommUserRank(comm, &call->rank));
  SUCCEEDS(ecclCommCount(comm, &call->ranks));
  call->root %= call->ranks;
  call->in_place = call->in_place && call->kind != SHIFT;
  describe_call(call);

  struct side *send = &call->send;
  struct side *recv = &call->recv;
  *send = (struct side){.blocks = blocks_here(call, shapes[call->kind].send)};
  *recv = (struct side){.blocks = blocks_here(call, shapes[call->kind].recv)};
  for (int block = 0; block < send->blocks; block++)
    send->counts[block] = block_count(call, call->rank, block);
  for (int block = 0; block < recv->blocks; block++)
    recv->counts[block] =
        block_count(call, source_of_received(call, block), index_of_received(call));

  struct side *larger = send->blocks > recv->blocks ? send : recv;
  struct side *smaller = larger == send ? recv : send;
  uint64_t layout = mix(call->seed, MAX_RANKS + call->rank);
  allocate_side(call, larger, layout);
  if (call->in_place)
    place_inside(call, smaller, larger);
  else
    allocate_side(call, smaller, ~layout);
  fill_guards(call);
  for (int block = 0; block < send->blocks; block++)
    fill_input(call, block);
}

/* ---- Issuing ---- */

static void *buffer_argument(const struct call *call, const struct side *side) {
  bool unused = all_bytes_are(side->counts, sizeof side->counts, 0);
  return unused && call->null_if_unused ? NULL : side->data;
}

static ecclResult_t shift(const struct call *call, const void *send, void *recv,
                          ecclStream_t stream) {
  int target = (call->rank + call->root) % call->ranks;
  SUCCEEDS(ecclGroupStart());
  SUCCEEDS(ecclSend(send, call->count, call->type, target, call->comm, stream));
  SUCCEEDS(
      ecclRecv(recv, call->count, call->type, source_of_received(call, 0), call->comm, stream));
  return ecclGroupEnd();
}

static ecclResult_t dispatch(const struct call *call, ecclStream_t stream) {
  const void *send = buffer_argument(call, &call->send);
  void *recv = buffer_argument(call, &call->recv);
  const struct side *from = &call->send;
  const struct side *to = &call->recv;
  size_t count = call->count;
  ecclDataType_t type = call->type;
  ecclComm_t comm = call->comm;
  switch (call->kind) {
  case ALL_REDUCE:
    return ecclAllReduce(send, recv, count, type, call->op, comm, stream);
  case REDUCE:
    return ecclReduce(send, recv, count, type, call->op, call->root, comm, stream);
  case REDUCE_SCATTER:
    return ecclReduceScatter(send, recv, count, type, call->op, comm, stream);
  case REDUCE_SCATTER_V:
    return ecclReduceScatterV(send, from->counts, from->offsets, recv, to->counts[0], type,
                              call->op, comm, stream);
  case SCAN:
    return ecclScan(send, recv, count, type, call->op, comm, stream);
  case EXSCAN:
    return ecclExscan(send, recv, count, type, call->op, comm, stream);
  case BROADCAST:
    return ecclBroadcast(send, recv, count, type, call->root, comm, stream);
  case ALL_GATHER:
    return ecclAllGather(send, recv, count, type, comm, stream);
  case ALL_GATHER_V:
    return ecclAllGatherV(send, from->counts[0], recv, to->counts, to->offsets, type, comm, stream);
  case GATHER:
    return ecclGather(send, recv, count, type, call->root, comm, stream);
  case SCATTER:
    return ecclScatter(send, recv, count, type, call->root, comm, stream);
  case GATHER_V:
    return ecclGatherV(send, from->counts[0], recv, to->blocks ? to->counts : NULL,
                       to->blocks ? to->offsets : NULL, type, call->root, comm, stream);
  case SCATTER_V:
    return ecclScatterV(send, from->blocks ? from->counts : NULL,
                        from->blocks ? from->offsets : NULL, recv, to->counts[0], type, call->root,
                        comm, stream);
  case ALL_TO_ALL:
    return ecclAlltoAll(send, recv, count, type, comm, stream);
  case ALL_TO_ALL_V:
    return ecclAlltoAllv(send, from->counts, from->offsets, type, recv, to->counts, to->offsets,
                         type, comm, stream);
  case BARRIER:
    return ecclBarrier(comm, stream);
  default:
    return shift(call, send, recv, stream);
  }
}

/* The count arrays, the scalar and the operation are destroyed on return, so the library must have
 * copied them. */
ecclResult_t call_issue(const struct call *call, ecclStream_t stream) {
  struct call copy = *call;
  if (call->op == PREMUL_SUM) {
    _Alignas(max_align_t) char scalar[MAX_ELEMENT_BYTES];
    reference_scalar(call->type, call->rank, scalar);
    SUCCEEDS(ecclRedOpCreatePreMulSum(&copy.op, scalar, call->type, ecclScalarHostImmediate,
                                      call->comm));
    explicit_bzero(scalar, sizeof scalar);
  }
  ecclResult_t result = dispatch(&copy, stream);
  if (call->op == PREMUL_SUM)
    SUCCEEDS(ecclRedOpDestroy(copy.op, call->comm));
  explicit_bzero(&copy, sizeof copy);
  return result;
}

/* ---- Checking ---- */

static void check_block(const struct call *call, const struct side *side, int block, int source,
                        int index) {
  char expected[PERIOD * MAX_ELEMENT_BYTES];
  const char *data = block_at(call, side, block);
  size_t size = element_size(call->type);
  size_t bytes = side->counts[block] * size;
  size_t period = write_period(call, source, index, side->counts[block], expected);
  if (memcmp(data, expected, period) == 0 && memcmp(data, data + period, bytes - period) == 0)
    return;
  for (size_t at = 0; at < bytes; at++) {
    unsigned char wanted = expected[at % (PERIOD * size)];
    if ((unsigned char)data[at] != wanted)
      FAIL("%s block %d, element %zu of %zu: byte %zu is 0x%02x, not 0x%02x (0x%02x is unwritten)",
           side == &call->send ? "input" : "result", block, at / size, side->counts[block],
           at % size, (unsigned char)data[at], wanted, GUARD);
  }
}

static bool holds_result(const struct call *call, const char *input) {
  for (int block = 0; block < call->recv.blocks; block++)
    if (block_at(call, &call->recv, block) == input)
      return true;
  return false;
}

static void check_guards(const struct call *call, const struct side *side) {
  for (int i = 0; side->memory && i <= side->blocks; i++) {
    size_t bytes;
    const char *guard = find_guard(call, side, i, &bytes);
    if (!all_bytes_are(guard, bytes, GUARD))
      FAIL("bytes outside the blocks were written");
  }
}

void call_verify(struct call *call) {
  describe_call(call);
  for (int block = 0; block < call->recv.blocks; block++)
    check_block(call, &call->recv, block, source_of_received(call, block), index_of_received(call));
  for (int block = 0; block < call->send.blocks; block++)
    if (!holds_result(call, block_at(call, &call->send, block)))
      check_block(call, &call->send, block, call->rank, block);
  check_guards(call, &call->send);
  check_guards(call, &call->recv);
  call_release(call);
}

void call_release(struct call *call) {
  if (call->zero_copy) {
    SUCCEEDS(ecclMemFree(call->send.memory));
    SUCCEEDS(ecclMemFree(call->recv.memory));
  } else {
    free(call->send.memory);
    free(call->recv.memory);
  }
}

void call_start(struct call *call, ecclComm_t comm, ecclStream_t stream) {
  call_prepare(call, comm);
  SUCCEEDS(call_issue(call, stream));
}

void call_run(struct call call, ecclComm_t comm) {
  call_start(&call, comm, NULL);
  call_verify(&call);
}

struct call sum_of(size_t count) {
  return (struct call){.kind = ALL_REDUCE, .type = ecclInt32, .count = count, .seed = count};
}

void exercise(ecclComm_t comm) {
  for (enum kind kind = 0; kind < KIND_COUNT; kind++)
    call_run((struct call){.kind = kind, .type = ecclInt32, .count = 33, .root = 1, .seed = kind},
             comm);
}

/* ECCL_ALGO can force an algorithm for each collective at once. So one communicator serves the
 * first algorithms of all collectives, the next serves their second algorithms, and so on. */
void for_each_algorithm(unsigned kinds, void (*body)(enum kind kind, ecclComm_t comm)) {
  for (int index = 0;; index++) {
    char choices[512] = "";
    for (enum kind kind = 0; kind < COLLECTIVE_COUNT; kind++) {
      const char *algorithm = table_algorithm(kind_name(kind), index);
      size_t used = strlen(choices);
      if (!algorithm)
        kinds &= ~KIND(kind);
      else if (kinds & KIND(kind))
        snprintf(choices + used, sizeof choices - used, "%s:%s,", kind_name(kind), algorithm);
    }
    if (!kinds)
      return;
    CHECK(strlen(choices) < sizeof choices - 1);
    set_variable("ECCL_ALGO", choices);
    ecclComm_t comm = join();
    for (enum kind kind = 0; kind < COLLECTIVE_COUNT; kind++)
      if (kinds & KIND(kind))
        body(kind, comm);
    leave(comm);
  }
}
