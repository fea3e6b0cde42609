/* How every connection begins: the connector sends a hello, and the listener replies. Used by net/
 * and bootstrap/; it has no state.
 *
 * Both messages travel in TLS, whose handshake has proved that both sides have the listener's key.
 * Only between processes of one user on one host do they travel plain, so that such a job needs no
 * OpenSSL. The kernel then vouches for the listener, and the hello carries the connector's proof.
 *
 * Both messages keep their layout in every release, so that different releases can tell each other
 * that their versions differ. */
#ifndef ECCL_NET_HELLO_H
#define ECCL_NET_HELLO_H

#include "net/peer_info.h"

enum hello_flag {
  HELLO_KEEPS_TLS = 1,  /* TLS goes on after the reply */
  HELLO_EXTRA_FLOW = 2, /* the socket is to join an open connection; see net/connection.h */
  /* A plain hello that proves nothing, and only reports that one side cannot load OpenSSL. */
  HELLO_REPORTS_NO_TLS = 4,
};

struct hello {
  uint32_t magic;
  uint16_t version, flags;
  union {
    struct secret proof; /* only without TLS: see key_for_same_user */
    uint64_t job_tag;    /* only with HELLO_REPORTS_NO_TLS: see struct listener */
  };
  uint64_t process; /* identifies the sender's process */
  /* Equal on all sockets of one connection, or of one rank's attempt to join, and on no others. */
  uint64_t serial;
  int32_t rank, size; /* for the bootstrap; `rank` also numbers an extra flow */
};

enum hello_status {
  HELLO_ACCEPTED,
  HELLO_WRONG_KEY,
  HELLO_WRONG_VERSION,
  HELLO_ID_USED,
  HELLO_NEEDS_TLS, /* a plain hello has come from another host, as through a forwarded port */
  HELLO_NO_TLS     /* the plain reply to HELLO_REPORTS_NO_TLS, or to a handshake without OpenSSL */
};

/* Differs from the hello's magic, so that a hello which is echoed back is not taken for a reply. */
#define HELLO_REPLY_MAGIC (~WIRE_MAGIC)

struct hello_reply {
  uint32_t magic, version;
  uint32_t status;
};

#endif
