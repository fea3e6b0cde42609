#include "p2p/match.h"

struct patterns {
  int count;
  uint64_t keys[MATCH_PATTERNS];
};

static uint64_t key_of(int source, int tag) {
  return (uint64_t)(uint32_t)source << 32 | (uint32_t)tag;
}

static struct patterns patterns_of_message(int source, int tag) {
  return (struct patterns){MATCH_PATTERNS,
                           {key_of(source, tag), key_of(source, ECCL_ANY_TAG),
                            key_of(ECCL_ANY_SOURCE, tag), key_of(ECCL_ANY_SOURCE, ECCL_ANY_TAG)}};
}

/* On a pair, any source means either of its two members. */
static struct patterns patterns_of_receive(const struct match_entry *receive) {
  const struct comm_context *context = receive->context;
  if (receive->source != ECCL_ANY_SOURCE || !context->is_pair)
    return (struct patterns){1, {key_of(receive->source, receive->tag)}};
  return (struct patterns){
      2, {key_of(context->members[0], receive->tag), key_of(context->members[1], receive->tag)}};
}

static void add(struct match_queues *queues, struct match_queue *queue, struct match_entry *entry,
                const struct patterns *patterns) {
  list_append(&queue->entries, &entry->link);
  entry->number = ++queues->last_number;
  entry->pattern_count = patterns->count;
  for (int i = 0; i < patterns->count; i++) {
    entry->patterns[i].entry = entry;
    queue_map_append(&queue->by_pattern, patterns->keys[i], &entry->patterns[i].link);
  }
}

void match_remove(struct match_queue *queue, struct match_entry *entry) {
  list_remove(&entry->link);
  for (int i = 0; i < entry->pattern_count; i++)
    queue_map_remove(&queue->by_pattern, &entry->patterns[i].link);
}

static struct match_entry *find_oldest(const struct match_queue *queue,
                                       const struct patterns *patterns) {
  struct match_entry *oldest = NULL;
  if (list_empty(&queue->entries))
    return NULL;
  for (int i = 0; i < patterns->count; i++) {
    struct queue_link *first = queue_map_first(&queue->by_pattern, patterns->keys[i]);
    struct match_entry *entry = first ? CONTAINER_OF(first, struct match_link, link)->entry : NULL;
    if (entry && (!oldest || entry->number < oldest->number))
      oldest = entry;
  }
  return oldest;
}

static struct match_entry *take_oldest(struct match_queue *queue, const struct patterns *patterns) {
  struct match_entry *oldest = find_oldest(queue, patterns);
  if (oldest)
    match_remove(queue, oldest);
  return oldest;
}

void match_init(struct match_queues *queues) {
  list_init(&queues->posted.entries);
  list_init(&queues->unexpected.entries);
  queue_map_init(&queues->posted.by_pattern);
  queue_map_init(&queues->unexpected.by_pattern);
  queues->last_number = 0;
}

struct match_entry *match_receive(struct match_queues *queues, struct match_entry *receive) {
  struct patterns patterns = patterns_of_receive(receive);
  struct match_entry *message =
      receive->context->error.result ? NULL : take_oldest(&queues->unexpected, &patterns);
  if (!message)
    add(queues, &queues->posted, receive, &patterns);
  return message;
}

const struct match_entry *match_peek(const struct match_queues *queues,
                                     const struct match_entry *receive) {
  struct patterns patterns = patterns_of_receive(receive);
  return find_oldest(&queues->unexpected, &patterns);
}

struct match_entry *match_message(struct match_queues *queues, int source, int tag) {
  struct patterns patterns = patterns_of_message(source, tag);
  struct match_entry *receive;
  do
    receive = take_oldest(&queues->posted, &patterns);
  while (receive && receive->context->error.result);
  return receive;
}

void match_add_unexpected(struct match_queues *queues, struct match_entry *message) {
  struct patterns patterns = patterns_of_message(message->source, message->tag);
  add(queues, &queues->unexpected, message, &patterns);
}
