/* Tag matching, under seeded random operations. The model numbers all receives and messages in one
 * sequence, and finds a match by searching that sequence from its start. */
#include "support/harness.h"
#include "support/random.h"

/* After the harness, whose MAX_RANKS is not the library's. */
#include "p2p/match.h"

enum { STEPS = 3000, STEPS_PER_PHASE = 100, RANKS = 4, TAGS = 3, PAIRS = 3, SEEDS = 10 };

struct item {
  struct match_entry entry;
  bool is_receive, is_waiting;
  /* A bit for each source and each tag that a receive accepts, or that a message has. */
  unsigned sources, tags;
  int context;
};

static struct {
  struct match_queues queues;
  struct comm_context contexts[1 + PAIRS]; /* the parent, then the pairs of rank 0 with 1, 2, 3 */
  struct item items[STEPS];
  int count, matches;
  uint64_t random;
} model;

static int draw(int limit) {
  return (int)draw_below(&model.random, (uint64_t)limit);
}

static bool belong_together(const struct item *receive, const struct item *message) {
  return receive->sources & message->sources && receive->tags & message->tags &&
         !model.contexts[receive->context].error.result;
}

/* The new item must have been given the oldest waiting item of the other kind that suits it. */
static void check_match(struct item *item, const struct match_entry *found) {
  for (struct item *other = model.items; other < item; other++) {
    if (other->is_waiting && other->is_receive != item->is_receive &&
        (item->is_receive ? belong_together(item, other) : belong_together(other, item))) {
      CHECK(found == &other->entry);
      other->is_waiting = false;
      model.matches++;
      return;
    }
  }
  CHECK(!found);
  item->is_waiting = true;
}

static void post_receive(void) {
  struct item *item = &model.items[model.count++];
  int context = draw(2) ? 0 : 1 + draw(PAIRS);
  int source = context ? context * draw(2) : draw(RANKS);
  int tag = draw(TAGS);
  *item = (struct item){.entry = {source, tag, .context = &model.contexts[context]},
                        .is_receive = true,
                        .sources = 1U << source,
                        .tags = 1U << tag,
                        .context = context};
  if (draw(3) == 0) {
    item->entry.source = ECCL_ANY_SOURCE;
    item->sources = context ? 1U | 1U << context : ~0U;
  }
  if (draw(3) == 0) {
    item->entry.tag = ECCL_ANY_TAG;
    item->tags = ~0U;
  }
  check_match(item, match_receive(&model.queues, &item->entry));
}

static void deliver_message(void) {
  struct item *item = &model.items[model.count++];
  int source = draw(RANKS);
  int tag = draw(TAGS);
  *item = (struct item){
      .entry = {.source = source, .tag = tag}, .sources = 1U << source, .tags = 1U << tag};
  const struct match_entry *receive = match_message(&model.queues, source, tag);
  if (!receive)
    match_add_unexpected(&model.queues, &item->entry);
  check_match(item, receive);
}

/* As when a receive fails, or a message is withdrawn. */
static void remove_item(struct item *item) {
  if (item->is_waiting)
    match_remove(item->is_receive ? &model.queues.posted : &model.queues.unexpected, &item->entry);
  item->is_waiting = false;
}

static void run_seed(uint64_t seed) {
  memset(&model, 0, sizeof model);
  model.random = seed;
  match_init(&model.queues);
  for (int peer = 1; peer <= PAIRS; peer++)
    model.contexts[peer] = (struct comm_context){.is_pair = true, .members = {0, peer}};
  /* Each phase favours one side, so that both queues grow long in turn. */
  for (int step = 0; step < STEPS; step++) {
    bool favours_receives = step / STEPS_PER_PHASE % 2;
    if (step == STEPS / 2)
      model.contexts[1 + draw(PAIRS)].error.result = ecclRemoteError;
    if (model.count && draw(10) == 0)
      remove_item(&model.items[model.count - 1 - draw(model.count < 20 ? model.count : 20)]);
    else if ((draw(5) == 0) != favours_receives)
      post_receive();
    else
      deliver_message();
  }
  CHECK(model.matches > STEPS / 4);
  for (int i = 0; i < model.count; i++)
    remove_item(&model.items[i]);
  CHECK(!model.queues.posted.by_pattern.queues && !model.queues.unexpected.by_pattern.queues);
}

static void random_operations_match_the_model(void) {
  for (uint64_t seed = 1; seed <= SEEDS; seed++)
    run_seed(seed);
}

static int longest_bucket(const struct queue_map *map) {
  int longest = 0;
  for (size_t bucket = 0; bucket < (size_t)1 << map->bits; bucket++) {
    int length = 0;
    for (const struct queue_link *link = map->buckets[bucket]; link; link = link->next_in_bucket)
      length++;
    longest = length > longest ? length : longest;
  }
  return longest;
}

/* A match searches one bucket for each pattern and nothing else, so this bounds its steps. Tags are
 * often multiples of a power of two. */
static void a_match_among_many_takes_few_steps(void) {
  enum { MESSAGES = 100000, MOST_STEPS = 12 };
  struct match_entry *messages = allocate(MESSAGES * sizeof *messages);
  for (int stride = 1; stride <= 1 << 14; stride <<= 2) {
    describe("with tags %d apart", stride);
    match_init(&model.queues);
    for (int i = 0; i < MESSAGES; i++) {
      messages[i] = (struct match_entry){.source = i % RANKS, .tag = i * stride};
      match_add_unexpected(&model.queues, &messages[i]);
    }
    CHECK(longest_bucket(&model.queues.unexpected.by_pattern) <= MOST_STEPS);
    for (int i = MESSAGES - 1; i >= 0; i--) {
      struct match_entry receive = {i % 3 ? i % RANKS : ECCL_ANY_SOURCE, i * stride,
                                    .context = &model.contexts[0]};
      CHECK(match_receive(&model.queues, &receive) == &messages[i]);
    }
  }
  free(messages);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(random_operations_match_the_model, .ranks = 1),
      CASE(a_match_among_many_takes_few_steps, .ranks = 1),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
