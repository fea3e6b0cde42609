/* What the ranks of a communicator know of each other. */
#ifndef ECCL_NET_PEER_INFO_H
#define ECCL_NET_PEER_INFO_H

#include "base/system.h"
#include "net/listen_address.h"
#include "topology/host.h"

/* Structures travel as they lie in memory. Raise the version when one of them, or a plan, changes.
 */
#define WIRE_MAGIC UINT32_C(0x4c434345)
#define WIRE_VERSION 3
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && sizeof(void *) == 8,
               "the wire format is that of 64-bit little-endian machines");

/* With more, a rank's window could not hold a chunk for each of its peers. */
#define MAX_RANKS 6000

enum agreed_setting {
  AGREED_TRANSPORTS,
  AGREED_ALGORITHMS,
  AGREED_TUNING,
  AGREED_DETERMINISTIC,
  AGREED_SETTINGS
};

/* Only holders of the id's token get the cards, so knowing a card's secrets proves the token. */
struct peer_info {
  uint64_t table_id; /* secret: addresses this rank of this communicator */
  uint64_t process;  /* names the rank's process */
  struct secret key; /* admits a connection to that process */
  uint64_t fabric;   /* equal for ranks that libfabric joins; 0 without it */
  struct listen_address listen_address;
  struct host host;
  uint64_t agreed[AGREED_SETTINGS]; /* digests of the settings that all ranks must share */
};

#endif
