/* The record that each rank publishes to the other ranks of a communicator. transport/peer_table.c
 * fills it in and the bootstrap exchanges it. It does not change after that, so it needs no lock.
 */
#ifndef ECCL_NET_PEER_INFO_H
#define ECCL_NET_PEER_INFO_H

#include "base/system.h"
#include "net/listen_address.h"
#include "topology/host.h"

/* Structures are sent as they lie in memory. A release in which one of them has changed, or in
 * which an algorithm sends different frames, needs a higher version. */
#define WIRE_MAGIC UINT32_C(0x4c434345)
#define WIRE_VERSION 3
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && sizeof(void *) == 8,
               "the wire format is that of 64-bit little-endian machines");

/* With more ranks, the flow-control window could not hold a chunk for each peer. */
#define MAX_RANKS 6000

enum agreed_setting {
  AGREED_TRANSPORTS,
  AGREED_ALGORITHMS,
  AGREED_TUNING,
  AGREED_DETERMINISTIC,
  AGREED_SETTINGS
};

/* Only holders of the id's token receive this record, so its secrets stand in for the token. */
struct peer_info {
  uint64_t table_id; /* secret; packets use it to address this rank of this communicator */
  uint64_t process;  /* identifies the rank's process */
  struct secret key; /* the token that the process's listeners require */
  uint64_t fabric;   /* equal for ranks that libfabric can connect; 0 without libfabric */
  struct listen_address listen_address;
  struct host host;
  uint64_t agreed[AGREED_SETTINGS]; /* digests of the settings that all ranks must share */
};

#endif
