/* Tag matching, with MPI's rules. A message goes to the oldest posted receive that accepts it, and
 * a receive takes the oldest unexpected message that it accepts.
 *
 * The other files of p2p/ embed the entries in their own structs. The queues belong to one
 * communicator, under the library lock. */
#ifndef ECCL_P2P_MATCH_H
#define ECCL_P2P_MATCH_H

#include "core/context.h"

struct match_entry {
  struct list link;
  int source, tag; /* those of a receive may be ECCL_ANY_SOURCE and ECCL_ANY_TAG */
  /* Of a receive. It accepts only the context's members, and nothing once the context has failed.
   */
  const struct comm_context *context;
};

struct match_queues {
  struct list posted;     /* receives, in the order of issue */
  struct list unexpected; /* messages, in the order of arrival */
};

void match_init(struct match_queues *queues);

bool match_accepts(const struct match_entry *receive, int source, int tag);

/* Removes and returns the receive's message. If there is none, posts the receive and returns NULL.
 */
struct match_entry *match_receive(struct match_queues *queues, struct match_entry *receive);

/* Removes and returns the receive for a message that has arrived. If there is none, it returns
 * NULL, and the caller adds the message as unexpected. */
struct match_entry *match_message(struct match_queues *queues, int source, int tag);
void match_add_unexpected(struct match_queues *queues, struct match_entry *message);

/* Takes an entry out of its queue, if it is in one. */
static inline void match_remove(struct match_entry *entry) {
  list_remove(&entry->link);
}

#endif
