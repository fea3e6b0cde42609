#include "schedule/cached_plan.h"

#include "base/lock.h"

#include <stdlib.h>

#define MAX_MOVES 96
#define MAX_BUFFER_BYTES (64 * KIB)

enum area { AREA_INPUT, AREA_OUTPUT, AREA_SCRATCH, AREAS };

struct spot {
  uint32_t area, offset;
};

enum move_kind {
  MOVE_SEND,
  MOVE_RECEIVE,
  MOVE_BORROW,
  MOVE_OWN,
  MOVE_FOLD,
  MOVE_RELEASE,
  MOVE_COPY
};

/* A step's dealings with one rank, or its work in between. */
struct move {
  enum move_kind kind;
  uint32_t bytes;
  struct channel *channel;
  struct spot from, to;
  struct position position;
  /* Of its step. */
  int rank_count;
  uint32_t count;
  struct reduction fold;
};

struct route {
  struct frame_header header; /* with a sequence of 0 */
  int move_count;
  struct move moves[];
};

/* ---- Compiling ---- */

/* Plans are made for these, so that a span's address tells its area even for a call in place. */
static char stand_ins[AREA_SCRATCH][2 * MAX_BUFFER_BYTES];

static struct spot spot_of(const struct plan *plan, struct span span) {
  if (plan_is_scratch(plan, span))
    return (struct spot){AREA_SCRATCH, (uint32_t)(span.data - plan->scratch)};
  enum area area = span.data < stand_ins[AREA_OUTPUT] ? AREA_INPUT : AREA_OUTPUT;
  return (struct spot){area, (uint32_t)(span.data - stand_ins[area])};
}

static void add_move(struct route *route, struct move move, enum move_kind kind) {
  move.kind = kind;
  if (route->move_count++ < MAX_MOVES)
    route->moves[route->move_count - 1] = move;
}

static void add_for_peers(struct route *route, const struct comm_context *context,
                          const struct step *step, struct move move, enum move_kind kind) {
  for (int i = 0; i < step->ranks.count; i++) {
    int rank = rank_in(&step->ranks, i);
    move.channel = context->shared->table.peers[context_parent_rank(context, rank)]
                       .channels[context_channel_kind(context)];
    move.position.rank_index = i;
    if (rank != context->rank)
      add_move(route, move, kind);
    else if (kind == MOVE_BORROW)
      add_move(route, move, MOVE_OWN);
  }
}

/* False if the step is not fit for a route. */
static bool add_step(struct route *route, const struct comm_context *context, int index) {
  const struct plan *plan = &context->executor.plan;
  const struct step *step = &plan->steps[index];
  struct move move = {.bytes = (uint32_t)span_bytes(plan->call, step->from),
                      .from = spot_of(plan, step->from),
                      .to = spot_of(plan, step->to),
                      .position.step = index,
                      .rank_count = step->ranks.count,
                      .count = step->to.count,
                      .fold = steps_reduction_of(plan->call, step)};
  if (step_sends(step) || step->kind == STEP_RECEIVE) {
    add_for_peers(route, context, step, move, step_sends(step) ? MOVE_SEND : MOVE_RECEIVE);
  } else if (step->kind == STEP_REDUCE) {
    add_for_peers(route, context, step, move, MOVE_BORROW);
    add_move(route, move, MOVE_FOLD);
    add_for_peers(route, context, step, move, MOVE_RELEASE);
  } else {
    add_move(route, move, MOVE_COPY);
  }
  /* Only bulk frames release the lock, or are lent. */
  return step->kind != STEP_SCALE && !library_should_unlock_for(move.bytes) &&
         route->move_count <= MAX_MOVES;
}

static bool is_short(const struct call *call, const struct blocks *blocks) {
  return !blocks->counts && blocks->total * call->element_size <= MAX_BUFFER_BYTES;
}

struct route *express_compile(struct comm_context *context, const struct call *call) {
  if (!express_is_open(context) || context->shared->trace ||
      !context->shared->table.has_spinning_peers || !backoff_may_spin() ||
      !is_short(call, &call->input_blocks) || !is_short(call, &call->output_blocks))
    return NULL;
  struct call model = *call;
  model.input = stand_ins[AREA_INPUT];
  model.output = stand_ins[AREA_OUTPUT];
  model.signature.sequence = 0;
  struct plan *plan = &context->executor.plan;
  plan->call = &model;
  plan->count = 0;
  bool fits = !model.planner(plan, &model, 0) && !plan->out_of_memory;
  struct route *route = fits ? malloc(sizeof *route + MAX_MOVES * sizeof(struct move)) : NULL;
  if (route) {
    memcpy(&route->header, &model.signature, sizeof route->header);
    route->move_count = 0;
  }
  for (int i = 0; route && fits && i < plan->count; i++)
    fits = add_step(route, context, i);
  plan->call = NULL;
  plan->count = context->executor.step = 0;
  if (fits)
    return route;
  free(route);
  return NULL;
}

/* ---- Following ---- */

static inline bool await_frame(const struct move *move, const struct frame_header *header) {
  struct frame frame;
  return express_await(move->channel, &frame) && frame_header_equal(&frame.header, header) &&
         frame.bytes == move->bytes;
}

bool express_follow(struct comm_context *context, const struct route *route, const void *input,
                    void *output, struct position *stop) {
  struct executor *executor = &context->executor;
  const void **operands = executor->stepper.operands;
  char *const areas[AREAS] = {(char *)input, output, executor->plan.scratch};
  struct send_request send = {0};
  struct frame_header *header = &send.frame.header;
  /* By whole words, which the processor can forward to the copies that follow. */
  _Static_assert(offsetof(struct signature, sequence) == sizeof *header->words,
                 "the low half of word 1");
  header->words[0] = route->header.words[0];
  header->words[1] = route->header.words[1] | (uint32_t)(executor->sequence + 1);
  header->words[2] = route->header.words[2];
  for (const struct move *move = route->moves; move < route->moves + route->move_count; move++) {
    struct channel *channel = move->channel;
    char *from = areas[move->from.area] + move->from.offset;
    char *to = areas[move->to.area] + move->to.offset;
    bool done = true;
    if (move->kind == MOVE_SEND) {
      if (move > route->moves && move[-1].position.step != move->position.step)
        send_request_reset(&send);
      send.payload = from;
      send.frame.bytes = move->bytes;
      send.is_for_several = move->rank_count > 2;
      done = channel_send(channel, &send);
    } else if (move->kind == MOVE_BORROW) {
      done = await_frame(move, header);
      if (done)
        operands[move->position.rank_index] = channel_recv_view(channel);
    } else if (move->kind == MOVE_OWN) {
      operands[move->position.rank_index] = from;
    } else if (move->kind == MOVE_FOLD) {
      reduce_n(&move->fold, to, operands, move->rank_count, move->count);
    } else if (move->kind == MOVE_RELEASE) {
      channel_consume(channel);
    } else if (move->kind == MOVE_RECEIVE) {
      done = await_frame(move, header) && channel_recv(channel, to, false, NULL) &&
             channel_consume(channel);
    } else if (from != to) {
      memcpy(to, from, move->bytes);
    }
    if (!done) {
      /* A reduction starts over, having released nothing. */
      *stop = (struct position){move->position.step,
                                move->kind == MOVE_SEND ? move->position.rank_index : 0};
      return false;
    }
  }
  memcpy(&executor->history[++executor->sequence % HISTORY_LENGTH], header, sizeof *header);
  return true;
}
