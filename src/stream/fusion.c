#include "stream/fusion.h"

/* Above these sizes, the two extra copies cost more than the messages that they save. */
#define CALL_MAX_BYTES (4 * KIB)
#define FUSED_MAX_BYTES (128 * KIB)

/* The calls that one request carries. */
struct fused_range {
  size_t calls, operations, bytes;
  struct group_entry *end; /* the communicator's next collective, or the end of the group */
};

/* The fusion rule: whether `entry` joins the range that begins with `first` and has `bytes`. */
static bool can_fuse(const struct group_entry *entry, const struct all_reduce_args *first,
                     size_t bytes) {
  const struct all_reduce_args *args = &entry->all_reduce;
  return entry->kind == ENTRY_ALL_REDUCE && args->type == first->type && args->op == first->op &&
         args->bytes <= CALL_MAX_BYTES && bytes + args->bytes <= FUSED_MAX_BYTES;
}

/* Adjacent calls on one host stream share an operation. On a device stream each call has its own,
 * since some may be staged and others not. */
static bool can_share_operation(const struct group_entry *entry,
                                const struct group_entry *previous) {
  return entry == previous + 1 && entry->stream == previous->stream &&
         (!entry->stream || (!entry->stream->device && entry->timeout_ms == previous->timeout_ms));
}

/* It consumes the entries that need no operation of their own. */
static struct fused_range find_range(struct group_entry *first, const struct group_entry *end) {
  struct fused_range range = {1, 1, first->all_reduce.bytes, group_next_collective(first, end)};
  const struct all_reduce_args model = first->all_reduce;
  if (!can_fuse(first, &model, 0))
    return range;
  for (const struct group_entry *previous = first;
       range.end < end && can_fuse(range.end, &model, range.bytes);
       previous = range.end, range.end = group_next_collective(range.end, end)) {
    range.calls++;
    range.bytes += range.end->all_reduce.bytes;
    if (can_share_operation(range.end, previous))
      range.end->is_consumed = range.end->joins_previous = true;
    else
      range.operations++;
  }
  return range;
}

/* Makes the operation's request an all-reduce on the context. */
static void describe(struct operation *operation, const struct comm_context *context,
                     const struct all_reduce_args *args) {
  struct call *call = &operation->request.call;
  operation->request.kind = REQUEST_COLLECTIVE;
  call->element_size = type_size(args->type);
  call->accumulator_size = type_accumulator_size(args->type, args->op);
  size_t count = args->bytes / call->element_size;
  call->signature = (struct signature){.collective = COLLECTIVE_ALL_REDUCE,
                                       .count = count,
                                       .type = (uint8_t)args->type,
                                       .op = (uint8_t)args->op};
  call->rank = context->rank;
  call->size = context->size;
  call->input = args->input;
  call->output = args->output;
  call->input_blocks = call->output_blocks = (struct blocks){.longest = count, .total = count};
  call->in_place = bytes_overlap(args->input, args->bytes, args->output, args->bytes);
}

static struct call_buffers buffers_of(const struct all_reduce_args *args) {
  return (struct call_buffers){{args->input, args->bytes}, {args->output, args->bytes}};
}

static bool build_single(struct group_entry *entry, struct list *operations) {
  struct operation *operation = operation_allocate(1, 1, 0);
  if (!operation)
    return false;
  describe(operation, entry->comm->context, &entry->all_reduce);
  *operation->calls = buffers_of(&entry->all_reduce);
  group_entry_consume(entry, operation, operations);
  return true;
}

static bool build_fused(struct group_entry *first, const struct fused_range *range,
                        struct list *operations) {
  struct operation *leader =
      operation_allocate(range->operations, range->calls, range->bytes + CACHE_LINE);
  if (!leader)
    return false;
  const struct group_entry *end = range->end;
  struct call_buffers *call = leader->calls;
  char *data = (char *)(leader->calls + range->calls);
  data += -(uintptr_t)data % CACHE_LINE;
  describe(leader, first->comm->context,
           &(struct all_reduce_args){data, data, range->bytes, first->all_reduce.type,
                                     first->all_reduce.op});
  /* The digest tells ranks apart that have the same total but have cut it differently. */
  uint64_t digest = HASH_START;
  struct group_entry *entry = first;
  for (struct operation *operation = leader; entry < end; operation++) {
    group_entry_consume(entry, operation, operations);
    operation->calls = call;
    operation->fused_data = data;
    do {
      *call++ = buffers_of(&entry->all_reduce);
      data += entry->all_reduce.bytes;
      digest = hash_word(digest, entry->all_reduce.bytes);
    } while (++entry < end && entry->joins_previous);
    entry = group_next_collective(entry - 1, end);
    operation->call_count = (size_t)(call - operation->calls);
  }
  leader->request.call.signature.digest = signature_digest(digest);
  return true;
}

struct group_entry *fusion_build(struct group_entry *first, const struct group_entry *end,
                                 struct list *operations) {
  struct fused_range range = find_range(first, end);
  bool is_built =
      range.calls > 1 ? build_fused(first, &range, operations) : build_single(first, operations);
  return is_built ? range.end : NULL;
}
