/* A plan is the list of steps that an algorithm asks of one rank.
 *
 * A rank runs its steps one after another. Each step moves at most one frame to or from each peer,
 * and frames between two ranks arrive in the order in which they were sent. A send waits only for
 * room in the transport's window. Steps are planned one round at a time, so a plan does not grow
 * with the call.
 *
 * Steps name memory by buffer and offset, never by address. So the same plan serves any buffers:
 * those of a later call (schedule/plan_cache.h), or staging memory (schedule/staging.h).
 *
 * The algorithms in collectives/ write plans, and the executor runs them. A plan has no lock. */
#ifndef ECCL_SCHEDULE_PLAN_H
#define ECCL_SCHEDULE_PLAN_H

#include "core/call.h"

/* Planning is part of a short call's latency, and is quick only if spans stay in registers. */
#define PLANNING static inline __attribute__((always_inline))

enum plan_buffer { BUFFER_INPUT, BUFFER_OUTPUT, BUFFER_SCRATCH, PLAN_BUFFERS };

/* The scratch buffer has three areas of one frame each. */
enum scratch_area { SCRATCH_OPERAND, SCRATCH_RESULT, SCRATCH_PACK, SCRATCH_AREAS };
#define SCRATCH_BYTES (SCRATCH_AREAS * FRAME_MAX_BYTES)

/* The ranks in `list`, or if that is NULL: first, first + stride, ...
 *
 * With `starts`, it is one rank from each of several groups, which begin at those indexes of the
 * list. A group that has the index `first` gives that rank, and any other gives the rank at a like
 * offset. So leaders in different places have different ranks working for them. */
struct ranks {
  const int *list;
  int first, stride, count;
  const int *starts;
};

/* Consecutive elements of a buffer. */
struct span {
  size_t offset; /* in bytes */
  uint32_t count;
  uint16_t buffer;        /* an enum plan_buffer */
  uint8_t is_accumulator; /* it holds partial results, in the accumulator type */
  uint8_t absent;         /* it lies past the end of its block, and steps on it are left out */
};

enum step_kind {
  STEP_SEND,           /* `from` to each of the ranks except this one */
  STEP_SEND_FOR_REPLY, /* a send whose reply a later step will receive into `to` */
  STEP_REPLY,          /* a send that replies to the frame last received from each of the ranks */
  STEP_RECEIVE,        /* from the one rank into `to` */
  STEP_REDUCE, /* one operand from each of the ranks, in their order, into `to`; ours is `from` */
  STEP_COPY,
  STEP_SCALE, /* multiplies by the call's scalar */
};

struct step {
  enum step_kind kind;
  struct ranks ranks;
  struct span from, to;
};

struct plan {
  const struct call *call;
  size_t next_round;
  bool has_more_rounds;
  /* Of the current round. */
  struct step *steps;
  size_t count, capacity;
  bool uses_scratch;  /* in some round of the call so far */
  bool out_of_memory; /* it is never cleared */
};

/* ---- For the executor ---- */

/* Leaves the plan with no steps, before the call's first round. */
void plan_begin(struct plan *plan, const struct call *call);
/* Replaces the steps with those of the next round. */
void plan_next_round(struct plan *plan);
void plan_free(struct plan *plan);

static inline char *span_address(char *const buffers[PLAN_BUFFERS], struct span span) {
  return buffers[span.buffer] + span.offset;
}

/* ---- Ranks ---- */

PLANNING struct ranks only(int rank) {
  return (struct ranks){NULL, rank, 1, 1, NULL};
}

PLANNING struct ranks both(int a, int b) {
  return a < b ? (struct ranks){NULL, a, b - a, 2, NULL} : (struct ranks){NULL, b, a - b, 2, NULL};
}

PLANNING struct ranks ranks_from(int first, int count) {
  return (struct ranks){NULL, first, 1, count, NULL};
}

PLANNING struct ranks everyone(const struct call *call) {
  return ranks_from(0, call->size);
}

static inline int index_in_group(const struct ranks *ranks, int group) {
  const int *start = &ranks->starts[group];
  if (start[0] <= ranks->first && ranks->first < start[1])
    return ranks->first;
  return start[0] + (ranks->first - ranks->starts[0]) % (start[1] - start[0]);
}

PLANNING int rank_in(const struct ranks *ranks, int index) {
  if (!ranks->list)
    return ranks->first + index * ranks->stride;
  return ranks->list[ranks->starts ? index_in_group(ranks, index) : index];
}

/* The rank `distance` places after `rank` in the ring. `distance` is between -size and size. */
PLANNING int rank_after(const struct call *call, int rank, int distance) {
  int sum = rank + distance;
  if (sum < 0)
    return sum + call->size;
  return sum < call->size ? sum : sum - call->size;
}

/* ---- Spans ---- */

PLANNING size_t span_element_size(const struct call *call, struct span span) {
  return span.is_accumulator ? call->accumulator_size : call->element_size;
}

PLANNING size_t span_bytes(const struct call *call, struct span span) {
  return span.count * span_element_size(call, span);
}

PLANNING bool span_is_scratch(struct span span) {
  return span.buffer == BUFFER_SCRATCH;
}

/* Chunks are counted from the start of the call's stripe. Chunk 0 exists even in an empty block.
 * Ranks that disagree on a count thus always exchange a frame, and see each other's signatures. */
PLANNING struct span chunk_of(const struct call *call, enum plan_buffer buffer,
                              const struct blocks *blocks, int block, size_t index) {
  size_t count = block_count(blocks, block);
  size_t skipped = size_min(call->stripe_start, count);
  size_t total = size_min(count - skipped, call->stripe_length);
  /* In place, a chunk must be cut like the one that replaces it. */
  bool has_counterpart = call->input_blocks.counts && call->output_blocks.counts;
  size_t longer = has_counterpart ? size_max(call->input_blocks.counts[block],
                                             call->output_blocks.counts[block])
                                  : total;
  size_t chunk = call->has_equal_chunks ? equal_part(longer, call->chunk) : call->chunk;
  size_t start = size_min(index * chunk, total);
  return (struct span){
      .offset = (block_offset(blocks, block) + skipped + start) * call->element_size,
      .count = (uint32_t)size_min(chunk, total - start),
      .buffer = buffer,
      .absent = index > 0 && start == total,
  };
}

PLANNING struct span input_chunk(const struct call *call, int block, size_t index) {
  return chunk_of(call, BUFFER_INPUT, &call->input_blocks, block, index);
}

PLANNING struct span output_chunk(const struct call *call, int block, size_t index) {
  return chunk_of(call, BUFFER_OUTPUT, &call->output_blocks, block, index);
}

/* Whether any block of the call has a chunk after `index`. */
PLANNING bool has_chunk_after(const struct call *call, size_t index) {
  return (index + 1) * call->chunk < call->stripe_length;
}

/* `count` elements of a span, from its element `first` on. */
PLANNING struct span span_part(const struct call *call, struct span span, size_t first,
                               size_t count) {
  span.offset += first * span_element_size(call, span);
  span.count = (uint32_t)count;
  return span;
}

/* Room in a scratch area for as many elements as `like` has. An area keeps its contents from one
 * round to the next. */
PLANNING struct span plan_scratch(struct plan *plan, enum scratch_area area, struct span like,
                                  bool is_accumulator) {
  plan->uses_scratch = true;
  return (struct span){area * FRAME_MAX_BYTES, like.count, BUFFER_SCRATCH, is_accumulator,
                       like.absent};
}

/* ---- Steps ---- */

/* Makes room for one more step, or sets `out_of_memory` and returns false. */
bool plan_grow(struct plan *plan);

PLANNING void plan_add(struct plan *plan, enum step_kind kind, struct ranks ranks, struct span from,
                       struct span to) {
  if (from.absent || (plan->count == plan->capacity && !plan_grow(plan)))
    return;
  struct step *step = &plan->steps[plan->count++];
  step->kind = kind;
  step->ranks = ranks;
  step->from = from;
  step->to = to;
}

PLANNING void plan_send(struct plan *plan, struct ranks ranks, struct span from) {
  plan_add(plan, STEP_SEND, ranks, from, from);
}

/* Naming the reply's destination lets a transport have the peer write it there directly. The
 * reply is as long as `from`, unless that is empty. */
PLANNING void plan_send_for_reply(struct plan *plan, int rank, struct span from,
                                  struct span reply) {
  plan_add(plan, STEP_SEND_FOR_REPLY, only(rank), from, reply);
}

PLANNING void plan_reply(struct plan *plan, struct ranks ranks, struct span from) {
  plan_add(plan, STEP_REPLY, ranks, from, from);
}

PLANNING bool step_sends(const struct step *step) {
  return step->kind == STEP_SEND || step->kind == STEP_SEND_FOR_REPLY || step->kind == STEP_REPLY;
}

PLANNING void plan_receive(struct plan *plan, int rank, struct span to) {
  plan_add(plan, STEP_RECEIVE, only(rank), to, to);
}

/* If the ranks do not include this one, `own` only gives the operands' length and type. Unless `to`
 * is an accumulator, the result is final: it is rounded to the call's type, and an average is
 * divided. */
PLANNING void plan_reduce(struct plan *plan, struct ranks ranks, struct span own, struct span to) {
  plan_add(plan, STEP_REDUCE, ranks, own, to);
}

PLANNING void plan_copy(struct plan *plan, struct span from, struct span to) {
  plan_add(plan, STEP_COPY, only(plan->call->rank), from, to);
}

/* Returns a span of the input as an accumulator. If it must be converted or scaled for that, this
 * adds the step that does so, into SCRATCH_OPERAND. */
struct span plan_accumulator_operand(struct plan *plan, struct span input);

/* Returns a span of the input as this rank's operand in a reduction: scaled, if the call says so.
 */
PLANNING struct span plan_operand(struct plan *plan, struct span input) {
  return plan->call->signature.op == SIGNATURE_PREMUL_SUM ? plan_accumulator_operand(plan, input)
                                                          : input;
}

#endif
