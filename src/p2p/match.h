/* Tag matching, with MPI's rules. A message goes to the oldest posted receive that accepts it, and
 * a receive takes the oldest unexpected message that it accepts.
 *
 * Both take constant time. A receive is queued under its pattern: its source and tag, either of
 * which may be a wildcard. A message fits four patterns. It looks at the first receive of each, and
 * if there is none, it is queued under all four.
 *
 * The other files of p2p/ embed the entries in their own structs. The queues belong to one
 * communicator, under the communicator's lock. */
#ifndef ECCL_P2P_MATCH_H
#define ECCL_P2P_MATCH_H

#include "base/queue_map.h"
#include "core/context.h"

#define MATCH_PATTERNS 4

struct match_entry {
  int source, tag; /* those of a receive may be ECCL_ANY_SOURCE and ECCL_ANY_TAG */
  /* Of a receive. It accepts only the context's members, and nothing once the context has failed.
   */
  const struct comm_context *context;

  /* Set when it is queued. */
  struct list link; /* in `entries` */
  uint64_t number;  /* older entries have lower ones */
  int pattern_count;
  struct match_link {
    struct queue_link link;
    struct match_entry *entry;
  } patterns[MATCH_PATTERNS];
};

struct match_queue {
  struct list entries; /* oldest first */
  struct queue_map by_pattern;
};

struct match_queues {
  struct match_queue posted, unexpected;
  uint64_t last_number;
};

void match_init(struct match_queues *queues);

/* Removes and returns the receive's message. If there is none, posts the receive and returns NULL.
 */
struct match_entry *match_receive(struct match_queues *queues, struct match_entry *receive);
/* The message that the receive would get; or NULL. */
const struct match_entry *match_peek(const struct match_queues *queues,
                                     const struct match_entry *receive);

/* Removes and returns the receive for a message that has arrived. If there is none, it returns
 * NULL, and the caller adds the message as unexpected. */
struct match_entry *match_message(struct match_queues *queues, int source, int tag);
void match_add_unexpected(struct match_queues *queues, struct match_entry *message);

/* Takes an entry that was added to the queue out of it, if it is still there. */
void match_remove(struct match_queue *queue, struct match_entry *entry);

#endif
