/* A link is the one socket of its kind between two processes, shared by all their communicators.
 * Called with the library lock, which nothing here releases. */
#ifndef ECCL_NET_CONNECTION_H
#define ECCL_NET_CONNECTION_H

#include "base/list.h"
#include "net/packet.h"
#include "net/poller.h"

#define LINK_READ_AHEAD_BYTES (8 * KIB)

enum link_state { LINK_DIALING, LINK_OPEN, LINK_CLOSED };

/* Why no more data goes to a peer or comes from it. */
enum absence {
  ABSENCE_NONE,
  ABSENCE_LEFT,        /* it said so */
  ABSENCE_ENDED,       /* its host says that nothing listens for it any more */
  ABSENCE_UNREACHABLE, /* no connection could be made, and it may well be alive */
  ABSENCE_LOST,        /* the connection ended without a goodbye, and the cause is not yet known */
  ABSENCE_BROKEN,      /* ... and the peer has not turned out to have ended */
  ABSENCE_DROPPED,     /* this process lacked the resources for the connection */
};

/* Whether the peer will never again take part in the communicator. */
static inline bool absence_is_final(enum absence absence) {
  return absence == ABSENCE_LEFT || absence == ABSENCE_ENDED;
}

struct link;

struct link_owner {
  void (*opened)(struct link *link);
  void (*arrived)(struct link *link, struct delivery *delivery);
  void (*closed)(struct link *link, enum absence absence);
  /* This process ran out of something. `link` is NULL if that concerns all links. */
  void (*broken)(const struct link *link, const struct error *error);
};

struct link {
  struct list link;
  const struct link_owner *owner;
  struct watcher watcher;
  int send_socket; /* the watcher's, but for a process's link to itself */
  enum link_kind kind;
  enum link_state state;
  int users;

  uint64_t node;
  struct secret key;
  struct endpoint endpoint;
  struct dial *dial;           /* while this side is connecting */
  struct address peer_address; /* of an open TCP link; else zeros */

  /* Bytes that the socket has not yet taken: backlog[backlog_start..backlog_end). */
  char *backlog;
  size_t backlog_start, backlog_end, backlog_capacity;
  uint64_t bytes_written; /* counts from 1 */

  struct delivery *filling;
  int descriptors[2]; /* received ahead of their packets' last bytes */
  int descriptor_count;
  size_t bytes_ahead;
  char read_ahead[LINK_READ_AHEAD_BYTES];
};

/* Starts to carry packets over the watcher's socket. */
void link_open(struct link *link);
void link_close(struct link *link, enum absence absence);
/* Closes the link for a fault of this process. */
void link_fail(struct link *link, const struct error *error);
/* Likewise, after a system call has failed for want of resources. */
void link_break(struct link *link, const char *action);

/* Writes the packet, and queues a copy of whatever the socket does not take. Returns a mark that
 * link_passed is true of once the socket has it all. A closed link drops it. */
uint64_t link_post(struct link *link, const struct packet *packet, const void *payload);
bool link_passed(struct link *link, uint64_t mark);
/* Whether the link is open and has nothing queued. */
bool link_is_clear(struct link *link);
/* Writes a packet without payload together with a descriptor; false if it must be tried later. */
bool link_pass_descriptor(struct link *link, const struct packet *packet, int descriptor);

/* Reads once, and returns whether anything came. The payload of `link->filling` goes to `place` if
 * that is not NULL. */
bool link_receive(struct link *link, void *place);

#endif
