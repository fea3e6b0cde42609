/* The messages of the bootstrap, in which the ranks of a new communicator exchange their peer_info.
 * Used by bootstrap/ alone; it has no state.
 *
 * Every rank is a client. It connects to the root, a thread behind the unique id, and sends JOIN.
 * The root replies with PLACEMENT, a position in a tree, which it fills in order of arrival. The
 * first FAN_OUT ranks become the root's own children. A later rank connects to its parent, sends
 * MOVED to the root and closes that connection. So a rank's death is noticed at any moment, and no
 * process holds many sockets.
 *
 * Once all ranks have joined, PEER_INFOS goes down the tree, each rank's READY goes up, and START
 * goes down. That second round keeps a rank from sending to one that does not yet know its peers.
 * A process that fails, receives FAILURE or loses a neighbour sends FAILURE to all its neighbours.
 */
#ifndef ECCL_BOOTSTRAP_PROTOCOL_H
#define ECCL_BOOTSTRAP_PROTOCOL_H

#include "net/hello.h"

#define FAN_OUT 32

/* A message is a PACKET_BOOTSTRAP whose first header word is one of these. The comments give the
 * payloads. */
enum message_kind {
  MESSAGE_NAME,       /* struct rank_name: what to call the sender in errors */
  MESSAGE_JOIN,       /* struct join_request */
  MESSAGE_PLACEMENT,  /* struct placement */
  MESSAGE_MOVED,      /* nothing */
  MESSAGE_PEER_INFOS, /* a struct peer_info for each rank */
  MESSAGE_READY,      /* int32_t: the rank that is ready */
  MESSAGE_START,      /* nothing */
  MESSAGE_FAILURE,    /* struct error */
  MESSAGE_KINDS
};

struct rank_name {
  char text[PEER_TEXT_SIZE];
};

struct join_request {
  int32_t timeout_ms;
  int32_t time_left_ms;           /* of that timeout; 0 if there is none */
  uint32_t holds_root;            /* the root is a thread of this rank's process */
  struct listen_address listener; /* for this rank's children, if there are over FAN_OUT ranks */
  struct peer_info info;
};

struct placement {
  uint32_t must_move; /* the rank's parent is not the root */
  uint32_t has_children;
  struct listen_address parent;
  struct rank_name parent_name;
};

struct rank_name rank_name_of(int rank, const struct host *host);
void protocol_describe_wrong_version(struct error *error, const struct hello *hello,
                                     uint32_t root_version);

/* In both of these, `ranks` is the size of the communicator. */
size_t message_bytes(enum message_kind kind, int ranks);
/* Terminates the strings in a received payload, and returns whether its numbers are valid. */
bool message_sanitize(enum message_kind kind, void *payload, int ranks);

#endif
