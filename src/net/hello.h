/* The first bytes on every connection: the connector sends a hello, and the listener replies. Both
 * messages keep their layout in every release, so that different releases can tell each other that
 * their versions differ. Used by net/ and bootstrap/; it has no state. */
#ifndef ECCL_NET_HELLO_H
#define ECCL_NET_HELLO_H

#include "net/peer_info.h"

struct credentials {
  uint32_t magic, version;
  struct secret token;
};

struct hello {
  struct credentials credentials;
  uint64_t process; /* identifies the sender's process */
  /* Only the bootstrap uses the remaining fields. */
  uint64_t
      table_id; /* of the sender's peer_info; equal on all connections of one attempt to join */
  int32_t rank, size;
};

enum hello_status { HELLO_ACCEPTED, HELLO_WRONG_TOKEN, HELLO_WRONG_VERSION, HELLO_ID_USED };

/* Differs from the hello's magic, so that a hello which is echoed back is not taken for a reply. */
#define HELLO_REPLY_MAGIC (~WIRE_MAGIC)

struct hello_reply {
  uint32_t magic, version;
  uint32_t status;
};

#endif
