/* The steps that algorithms are written in.
 *
 * A rank runs its steps one after another. Each moves at most one frame to or from each peer, and
 * the frames between two ranks are taken in the order in which they were sent. A send waits only
 * for room in the window (see link_window). Steps exist for one round at a time. */
#ifndef ECCL_SCHEDULE_PLAN_H
#define ECCL_SCHEDULE_PLAN_H

#include "core/call.h"

/* Planning is part of a short call's latency, and is quick only if spans stay in registers. */
#define PLANNING static inline __attribute__((always_inline))

enum scratch_area { SCRATCH_OPERAND, SCRATCH_RESULT, SCRATCH_PACK, SCRATCH_AREAS };
#define SCRATCH_BYTES (SCRATCH_AREAS * FRAME_MAX_BYTES)

/* The ranks of a list, or else first, first + stride, ... */
struct ranks {
  const int *list;
  int first, stride, count;
};

struct span {
  char *data;
  uint32_t count;
  uint16_t is_accumulator; /* a partial result, in the accumulation type */
  uint16_t absent;         /* lies past the end of its block; steps on it are dropped */
};

enum step_kind {
  STEP_SEND,           /* `from` to each of the ranks but this one */
  STEP_SEND_FOR_REPLY, /* a send whose answer will be received into `to` */
  STEP_REPLY,          /* a send that answers the frame last taken from each of the ranks */
  STEP_RECEIVE,        /* from the one rank into `to` */
  STEP_REDUCE,         /* one operand from each of the ranks, in order, into `to`; ours is `from` */
  STEP_COPY,
  STEP_SCALE, /* by the call's scalar */
};

struct step {
  enum step_kind kind;
  struct ranks ranks;
  struct span from, to;
};

struct plan {
  const struct call *call;
  struct step *steps;
  int count, capacity;
  char *scratch;
  bool out_of_memory;
};

void plan_free(struct plan *plan);
bool plan_grow(struct plan *plan);

/* ---- Ranks ---- */

PLANNING struct ranks only(int rank) {
  return (struct ranks){NULL, rank, 1, 1};
}

PLANNING struct ranks both(int a, int b) {
  return a < b ? (struct ranks){NULL, a, b - a, 2} : (struct ranks){NULL, b, a - b, 2};
}

PLANNING struct ranks everyone(const struct call *call) {
  return (struct ranks){NULL, 0, 1, call->size};
}

PLANNING int rank_in(const struct ranks *ranks, int index) {
  return ranks->list ? ranks->list[index] : ranks->first + index * ranks->stride;
}

/* The rank `distance` places after `rank` round the ring; at most one lap either way. */
PLANNING int rank_after(const struct call *call, int rank, int distance) {
  int sum = rank + distance;
  if (sum < 0)
    return sum + call->size;
  return sum < call->size ? sum : sum - call->size;
}

/* ---- Spans ---- */

PLANNING size_t span_bytes(const struct call *call, struct span span) {
  return span.count * (span.is_accumulator ? call->accumulator_size : call->element_size);
}

/* Chunk 0 exists even in an empty block, so that ranks that disagree always exchange signatures. */
PLANNING struct span chunk_of(const struct call *call, const void *buffer,
                              const struct blocks *blocks, int block, size_t index) {
  size_t total = block_count(blocks, block);
  size_t start = size_min(index * call->chunk, total);
  return (struct span){
      .data = (char *)buffer + (block_offset(blocks, block) + start) * call->element_size,
      .count = (uint32_t)size_min(call->chunk, total - start),
      .absent = index > 0 && start == total,
  };
}

PLANNING struct span input_chunk(const struct call *call, int block, size_t index) {
  return chunk_of(call, call->input, &call->input_blocks, block, index);
}

PLANNING struct span output_chunk(const struct call *call, int block, size_t index) {
  return chunk_of(call, call->output, &call->output_blocks, block, index);
}

/* Whether any block of the call has a chunk after `index`. */
PLANNING bool has_chunk_after(const struct call *call, size_t index) {
  return (index + 1) * call->chunk <
         size_max(call->input_blocks.longest, call->output_blocks.longest);
}

/* `count` elements of a span, from its element `first` on. */
PLANNING struct span span_part(const struct call *call, struct span whole, size_t first,
                               size_t count) {
  whole.data += first * (whole.is_accumulator ? call->accumulator_size : call->element_size);
  whole.count = (uint32_t)count;
  return whole;
}

/* Room in an area for as many elements as `like` has. It keeps its contents from round to round. */
struct span plan_scratch(struct plan *plan, enum scratch_area area, struct span like,
                         bool is_accumulator);

PLANNING bool plan_is_scratch(const struct plan *plan, struct span span) {
  return (uintptr_t)span.data - (uintptr_t)plan->scratch < SCRATCH_BYTES;
}

/* ---- Steps ---- */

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

PLANNING void plan_send_for_reply(struct plan *plan, int rank, struct span from,
                                  struct span answer) {
  plan_add(plan, STEP_SEND_FOR_REPLY, only(rank), from, answer);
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

/* The ranks include this one. A result that is not wide is final: rounded, and averaged. */
PLANNING void plan_reduce(struct plan *plan, struct ranks ranks, struct span own, struct span to) {
  plan_add(plan, STEP_REDUCE, ranks, own, to);
}

PLANNING void plan_copy(struct plan *plan, struct span from, struct span to) {
  plan_add(plan, STEP_COPY, only(plan->call->rank), from, to);
}

/* A span of the input as a wide operand, in SCRATCH_OPERAND if it must change. */
struct span plan_accumulator_operand(struct plan *plan, struct span input);

/* A span of the input as this rank brings it to a reduction: scaled, if the operation says so. */
PLANNING struct span plan_operand(struct plan *plan, struct span input) {
  return plan->call->signature.op == SIGNATURE_PREMUL_SUM ? plan_accumulator_operand(plan, input)
                                                          : input;
}

#endif
