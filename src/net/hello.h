/* How every connection opens: the caller sends a greeting, and the listener an answer. Both keep
 * their layout in every version, so that different releases can tell each other what is wrong. */
#ifndef ECCL_NET_HELLO_H
#define ECCL_NET_HELLO_H

#include "net/peer_info.h"

struct credentials {
  uint32_t magic, version;
  struct secret token;
};

struct hello {
  struct credentials credentials;
  uint64_t process;
  /* The rest is for start-up, not for links. */
  uint64_t serial; /* its card's mailbox, and so the same on all connections of one attempt */
  int32_t rank, size;
};

enum hello_status { HELLO_ACCEPTED, HELLO_WRONG_TOKEN, HELLO_WRONG_VERSION, HELLO_ID_USED };

/* Not the greeting's, so that an echo is not taken for an answer. */
#define HELLO_REPLY_MAGIC (~WIRE_MAGIC)

struct hello_reply {
  uint32_t magic, version;
  uint32_t status;
};

#endif
