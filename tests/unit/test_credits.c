/* The flow control of a network channel, under seeded random operations. The test plays both ends
 * and the wire between them. The model numbers the frames, and knows how far each has come. */
#include "support/harness.h"
#include "support/random.h"
#include "transport/credits.h"

enum { STEPS = 40000, STEPS_PER_PHASE = 500, PEER_TABLE_ID = 77 };
enum operation { SEND, DELIVER_FRAME, CONSUME, DELIVER_CREDIT, OPERATIONS };

static struct {
  struct channel channel;
  struct credits sender, receiver;
  uint64_t random;

  uint32_t bytes[STEPS];
  size_t cost_before[STEPS + 1]; /* what all earlier frames cost together */
  /* Frames that were sent, have arrived, were consumed, and whose credits have left and arrived. */
  int sent, arrived, consumed, returned, credited;
  struct {
    struct packet packet;
    int frames; /* `returned` when it left */
  } credit_packets[STEPS];
  int credits_sent, credits_arrived;
  int refusals;
} model;

static void start(uint64_t seed, size_t window_bytes) {
  static struct peer_info infos[] = {{0}, {.table_id = PEER_TABLE_ID}};
  static struct peer_table table = {.size = 2, .infos = infos};
  memset(&model, 0, sizeof model);
  model.channel = (struct channel){
      .table = &table, .peer = 1, .kind = CHANNEL_P2P, .window_bytes = window_bytes};
  model.random = seed;
}

static size_t cost_since(int frame) {
  return model.cost_before[model.sent] - model.cost_before[frame];
}

static bool deliver(struct credits *credits, struct packet packet) {
  struct receive_buffer *buffer = receive_buffer_create(&packet);
  CHECK(buffer);
  bool is_taken = credits_receive_packet(credits, &model.channel, buffer);
  if (!is_taken)
    receive_buffer_free(buffer);
  return is_taken;
}

static void send_frame(void) {
  const size_t limits[] = {0, 100, 4 * KIB, FRAME_MAX_BYTES};
  size_t bytes = draw_below(&model.random, limits[draw_below(&model.random, LENGTH(limits))] + 1);
  size_t cost = bytes + FRAME_OVERHEAD;
  size_t window = model.channel.window_bytes;
  bool can_send = credits_can_send(&model.sender, &model.channel, bytes);
  CHECK_EQUAL(can_send, cost_since(model.credited) + cost <= window + 2 * CREDIT_BATCH);
  /* Plans rely on this: a frame that fits the window waits only for credits that are under way. */
  if (model.credited == model.returned && cost_since(model.consumed) + cost <= window)
    CHECK(can_send);
  model.refusals += !can_send;
  if (!can_send)
    return;
  credits_spend(&model.sender, bytes);
  model.bytes[model.sent] = (uint32_t)bytes;
  model.cost_before[model.sent + 1] = model.cost_before[model.sent] + cost;
  model.sent++;
}

static void deliver_frame(void) {
  struct frame frame = {{{(uint64_t)model.arrived}}, model.bytes[model.arrived]};
  CHECK(deliver(&model.receiver, channel_frame_packet(&model.channel, &frame)));
  model.arrived++;
}

static void consume_frame(void) {
  const struct packet *first = &model.receiver.first->packet;
  CHECK_EQUAL(first->header.words[0], model.consumed);
  CHECK_EQUAL(first->bytes, model.bytes[model.consumed]);
  struct packet credit;
  bool is_due = credits_consume(&model.receiver, &model.channel, first->bytes, &credit);
  size_t unreturned = model.cost_before[++model.consumed] - model.cost_before[model.returned];
  CHECK_EQUAL(is_due, unreturned >= CREDIT_BATCH);
  CHECK_EQUAL(model.receiver.first == NULL, model.consumed == model.arrived);
  if (!is_due)
    return;
  CHECK_EQUAL(credit.header.words[0], unreturned);
  CHECK(credit.table_id == PEER_TABLE_ID && credit.channel_kind == CHANNEL_P2P);
  model.credit_packets[model.credits_sent].packet = credit;
  model.credit_packets[model.credits_sent++].frames = model.returned = model.consumed;
}

static void deliver_credit(void) {
  CHECK(deliver(&model.sender, model.credit_packets[model.credits_arrived].packet));
  model.credited = model.credit_packets[model.credits_arrived++].frames;
}

static void random_operations_match_the_model(void) {
  for (uint64_t seed = 1; seed <= 4; seed++) {
    describe("seed %d", (int)seed);
    start(seed, seed % 2 ? 3 * FRAME_MAX_BYTES : 4 * MIB);
    /* In each phase one kind of operation stalls, so that every queue fills up at times. */
    for (int step = 0; step < STEPS; step++) {
      enum operation operation = draw_below(&model.random, OPERATIONS);
      if (operation == mix(seed, step / STEPS_PER_PHASE) % OPERATIONS)
        continue;
      if (operation == SEND)
        send_frame();
      else if (operation == DELIVER_FRAME && model.arrived < model.sent)
        deliver_frame();
      else if (operation == CONSUME && model.consumed < model.arrived)
        consume_frame();
      else if (operation == DELIVER_CREDIT && model.credits_arrived < model.credits_sent)
        deliver_credit();
    }
    CHECK(model.refusals > 0 && model.credits_arrived > 0);
    credits_close(&model.receiver);
    CHECK(!model.receiver.first);
  }
}

static void a_frame_beyond_the_limit_is_refused(void) {
  start(0, MIB);
  struct packet frame = {.kind = PACKET_FRAME, .bytes = 64 * KIB - FRAME_OVERHEAD};
  for (size_t used = 0; used < MIB + 2 * CREDIT_BATCH; used += 64 * KIB)
    CHECK(deliver(&model.receiver, frame));
  CHECK(!deliver(&model.receiver, (struct packet){.kind = PACKET_FRAME}));
  /* Consuming a frame makes no room until its credits have been returned. */
  struct packet credit;
  do
    CHECK(!deliver(&model.receiver, frame));
  while (!credits_consume(&model.receiver, &model.channel, frame.bytes, &credit));
  CHECK(deliver(&model.receiver, frame));
  credits_close(&model.receiver);
}

static void unspent_credits_and_other_packets_are_refused(void) {
  start(0, MIB);
  credits_spend(&model.sender, 10);
  struct packet credit = {.kind = PACKET_CREDIT, .header = {{10 + FRAME_OVERHEAD + 1}}};
  CHECK(!deliver(&model.sender, credit));
  CHECK(!deliver(&model.sender, (struct packet){.kind = PACKET_WAKE}));
  credit.header.words[0]--;
  CHECK(deliver(&model.sender, credit));
  CHECK(!deliver(&model.sender, credit));
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(random_operations_match_the_model, .ranks = 1),
      CASE(a_frame_beyond_the_limit_is_refused, .ranks = 1),
      CASE(unspent_credits_and_other_packets_are_refused, .ranks = 1),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
