/* Every rank sends its block to the root. It takes one hop, and no byte is sent twice.
 *
 * Over a network, the root's process must store whatever arrives before the root takes it. So in a
 * long gather the ranks wait until the root asks for their blocks, which it does a few at a time.
 *
 * On one host the root's copying is the limit. So it asks for each chunk after the first by naming
 * its place in the output, and if that is zero-copy memory, the ranks all write there at once. */
#include "collectives/patterns.h"

/* From this much in all, the time of the request is small beside that of the data. */
#define ON_REQUEST_BYTES MIB
#define MIN_REQUESTS_AHEAD 2
#define REPLIES_AHEAD (MAX_AWAITED_REPLIES - 1)

static bool is_sent_on_request(const struct call *call, size_t count) {
  return call->topology->networked && call->size - 1 > MIN_REQUESTS_AHEAD &&
         count * call->element_size * (size_t)call->size >= ON_REQUEST_BYTES;
}

static struct span nothing(const struct call *call) {
  return span_part(call, input_chunk(call, 0, 0), 0, 0);
}

static void send_nothing(struct plan *plan, const struct call *call, int peer) {
  plan_send(plan, only(peer), nothing(call));
}

static void receive_nothing(struct plan *plan, int peer) {
  plan_receive(plan, peer, plan_scratch(plan, SCRATCH_RESULT, (struct span){0}, false));
}

/* A rank says that its uneven block is ready before it waits for the request. If the root had a
 * shorter count for it, each would otherwise wait for the other. */
static bool sends_ready_first(const struct call *call) {
  return signature_has_pairwise_counts(&call->signature);
}

/* The root takes one chunk in each round, and one peer after another. */
static bool request_and_receive(struct plan *plan, const struct call *call, size_t round) {
  const struct blocks *blocks = &call->output_blocks;
  size_t chunks = divide_up(blocks->longest, call->chunk);
  size_t distance = 1 + round / chunks;
  size_t index = round % chunks;
  size_t bytes_ahead = size_max(call->topology->link.lookahead_bytes, ON_REQUEST_BYTES);
  size_t ahead = size_max(MIN_REQUESTS_AHEAD, bytes_ahead / (blocks->longest * call->element_size));
  for (size_t next = round ? distance + ahead - 1 : 1;
       index == 0 && next < size_min(distance + ahead, (size_t)call->size); next++) {
    int asked = rank_after(call, call->rank, (int)next);
    if (is_sent_on_request(call, block_count(blocks, asked)))
      send_nothing(plan, call, asked);
  }
  if (distance == 1)
    plan_copy(plan, input_chunk(call, 0, index), output_chunk(call, call->rank, index));
  int peer = rank_after(call, call->rank, (int)distance);
  if (index == 0 && sends_ready_first(call) && is_sent_on_request(call, block_count(blocks, peer)))
    receive_nothing(plan, peer);
  plan_receive(plan, peer, output_chunk(call, peer, index));
  return round + 1 < chunks * (size_t)(call->size - 1);
}

/* Pages with gaps between uneven blocks could not be taken back from a peer after a failure. */
static bool posts_reply_buffers(const struct call *call) {
  return topology_runs_in_lockstep(call->topology) &&
         !signature_has_pairwise_counts(&call->signature);
}

static void post_reply_buffers(struct plan *plan, const struct call *call, size_t round) {
  FOR_EACH_CHUNK_AHEAD(index, call, round, REPLIES_AHEAD) {
    for (int peer = 0; index > 0 && peer < call->size; peer++)
      if (peer != call->rank)
        plan_send_for_reply(plan, peer, nothing(call), output_chunk(call, peer, index));
  }
}

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  int root = call->signature.root;
  struct span own = input_chunk(call, 0, round);
  if (call->rank != root) {
    if (round == 0 && is_sent_on_request(call, call->input_blocks.total)) {
      if (sends_ready_first(call))
        send_nothing(plan, call, root);
      receive_nothing(plan, root);
    }
    bool is_reply = round > 0 && posts_reply_buffers(call);
    if (is_reply)
      receive_nothing(plan, root);
    plan_add(plan, is_reply ? STEP_REPLY : STEP_SEND, only(root), own, own);
  } else if (is_sent_on_request(call, call->output_blocks.longest)) {
    return request_and_receive(plan, call, round);
  } else {
    if (posts_reply_buffers(call))
      post_reply_buffers(plan, call, round);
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
