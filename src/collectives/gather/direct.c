/* Every rank sends its block to the root. It takes one hop, and no byte is sent twice.
 *
 * Over a network, the root's process must store whatever arrives before the root takes it. So in a
 * long gather the ranks wait until the root asks for their blocks, which it does a few at a time.
 */
#include "collectives/patterns.h"

/* From this much in all, the time of the request is small beside that of the data. */
#define ON_REQUEST_BYTES MIB
#define MIN_REQUESTS_AHEAD 2

static size_t block_bytes(const struct call *call) {
  return call->input_blocks.longest * call->element_size;
}

static bool sends_on_request(const struct call *call) {
  return call->topology->networked && call->size - 1 > MIN_REQUESTS_AHEAD &&
         block_bytes(call) * (size_t)call->size >= ON_REQUEST_BYTES;
}

static struct span nothing(const struct call *call) {
  return span_part(call, input_chunk(call, 0, 0), 0, 0);
}

/* The root takes one chunk in each round, and one peer after another. */
static bool request_and_receive(struct plan *plan, const struct call *call, size_t round) {
  size_t chunks = divide_up(call->input_blocks.longest, call->chunk);
  size_t distance = 1 + round / chunks;
  size_t index = round % chunks;
  size_t bytes_ahead = size_max(call->topology->link.lookahead_bytes, ON_REQUEST_BYTES);
  size_t ahead = size_max(MIN_REQUESTS_AHEAD, bytes_ahead / block_bytes(call));
  for (size_t asked = round ? distance + ahead - 1 : 1;
       index == 0 && asked < size_min(distance + ahead, (size_t)call->size); asked++)
    plan_send(plan, only(rank_after(call, call->rank, (int)asked)), nothing(call));
  if (distance == 1)
    plan_copy(plan, input_chunk(call, 0, index), output_chunk(call, call->rank, index));
  int peer = rank_after(call, call->rank, (int)distance);
  plan_receive(plan, peer, output_chunk(call, peer, index));
  return round + 1 < chunks * (size_t)(call->size - 1);
}

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  int root = call->signature.root;
  struct span own = input_chunk(call, 0, round);
  if (call->rank != root) {
    if (round == 0 && sends_on_request(call))
      plan_receive(plan, root, plan_scratch(plan, SCRATCH_RESULT, nothing(call), false));
    plan_send(plan, only(root), own);
  } else if (sends_on_request(call)) {
    return request_and_receive(plan, call, round);
  } else {
    plan_copy(plan, own, output_chunk(call, call->rank, round));
    receive_blocks(plan, call, round);
  }
  return has_chunk_after(call, round);
}

const struct algorithm gather_direct = {.name = "direct",
                                        .plan = plan_round,
                                        .cost = one_to_all_cost,
                                        .chunks_in_flight = 2,
                                        .never_forwards = true};
