/* Start-up. Every rank greets the root, the thread behind a unique id, and sends it JOIN. The root
 * answers with a PLACE in a tree, in order of arrival. It keeps the first FAN_OUT ranks as its own
 * children; a later one greets its parent, tells the root that it has MOVED, and hangs up. So every
 * rank is watched at every moment, and no process holds many sockets.
 *
 * Once all have joined, INFOS go down the tree, each rank's READY comes up, and START goes down.
 * That second round keeps any rank from sending to one that does not yet know its peers. Whoever
 * fails, hears of a FAILURE or loses a neighbour tells all its neighbours. */
#ifndef ECCL_BOOTSTRAP_PROTOCOL_H
#define ECCL_BOOTSTRAP_PROTOCOL_H

#include "net/hello.h"

#define FAN_OUT 32

enum message_kind {
  MESSAGE_NAME,       /* struct rank_name: what to call the sender */
  MESSAGE_JOIN,       /* struct join_request */
  MESSAGE_PLACE,      /* struct placement */
  MESSAGE_MOVED,      /* nothing */
  MESSAGE_PEER_INFOS, /* a struct peer_info for each rank */
  MESSAGE_READY,      /* int32_t: the rank */
  MESSAGE_START,      /* nothing */
  MESSAGE_FAILURE,    /* struct error */
  MESSAGE_KINDS
};

struct message_header {
  uint32_t kind, bytes;
};

struct rank_name {
  char text[PEER_TEXT_SIZE];
};

struct join_request {
  int32_t timeout_ms;
  int32_t time_left_ms;        /* of that timeout; 0 if there is none */
  uint32_t holds_root;         /* the root is a thread of this rank's process */
  struct listen_address relay; /* where its children find it, in a job that is large enough */
  struct peer_info info;
};

struct placement {
  uint32_t must_move, has_children;
  struct listen_address parent;
  struct rank_name parent_name;
};

struct rank_name rank_name_of(int rank, const struct host *host);
void describe_other_version(struct error *error, const struct hello *hello, uint32_t root_version);

/* `ranks` is the size of the communicator. */
bool message_header_is_valid(const struct message_header *header, int ranks);
/* Checks the numbers in the payload of a valid header, and ends its texts. */
bool message_sanitize(enum message_kind kind, void *payload, int ranks);

#endif
