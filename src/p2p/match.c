#include "p2p/match.h"

void match_init(struct match_queues *queues) {
  list_init(&queues->posted);
  list_init(&queues->unexpected);
}

bool match_accepts(const struct match_entry *receive, int source, int tag) {
  bool accepts_source = receive->source == ECCL_ANY_SOURCE
                            ? context_rank_of(receive->context, source) >= 0
                            : receive->source == source;
  return accepts_source && (receive->tag == ECCL_ANY_TAG || receive->tag == tag) &&
         !receive->context->error.result;
}

struct match_entry *match_receive(struct match_queues *queues, struct match_entry *receive) {
  LIST_FOR_EACH(struct match_entry, message, &queues->unexpected, link) {
    if (match_accepts(receive, message->source, message->tag)) {
      match_remove(message);
      return message;
    }
  }
  list_append(&queues->posted, &receive->link);
  return NULL;
}

struct match_entry *match_message(struct match_queues *queues, int source, int tag) {
  LIST_FOR_EACH(struct match_entry, receive, &queues->posted, link) {
    if (match_accepts(receive, source, tag)) {
      match_remove(receive);
      return receive;
    }
  }
  return NULL;
}

void match_add_unexpected(struct match_queues *queues, struct match_entry *message) {
  list_append(&queues->unexpected, &message->link);
}
