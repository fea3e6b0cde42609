/* What a joining rank and the root, the thread behind a unique id, say to each other:
 *
 *   rank: struct join_request     root: a verdict, then every rank's card
 *   rank: one byte, once ready    root: a verdict
 *
 * A verdict is a struct error. The second round keeps any rank from sending to one that does not
 * yet know its peers. */
#ifndef ECCL_BOOTSTRAP_PROTOCOL_H
#define ECCL_BOOTSTRAP_PROTOCOL_H

#include "bootstrap/card.h"

/* Opens the id and the request, and keeps its layout in every version. */
struct credentials {
  uint32_t magic, version;
  struct secret token;
};

struct unique_id {
  struct credentials credentials;
  struct endpoint root;
};
_Static_assert(sizeof(struct unique_id) <= sizeof(ecclUniqueId), "the id fits its public type");

struct join_request {
  struct credentials credentials;
  int32_t rank, size;
  int32_t timeout_ms;
  int32_t unused;
  struct card card;
};

#endif
