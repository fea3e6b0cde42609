/* The record that each rank publishes to the other ranks of a communicator. transport/dispatch.c
 * fills it in, and the bootstrap adds what it learns of the network and exchanges it. It does not
 * change after that, so it needs no lock. */
#ifndef ECCL_NET_PEER_INFO_H
#define ECCL_NET_PEER_INFO_H

#include "base/system.h"
#include "net/listen_address.h"
#include "topology/host.h"

/* Structures are sent as they lie in memory. A release in which one of them has changed, or in
 * which an algorithm sends different frames, needs a higher version. */
#define WIRE_MAGIC UINT32_C(0x4c434345)
#define WIRE_VERSION 9
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && sizeof(void *) == 8,
               "the wire format is that of 64-bit little-endian machines");

/* With more ranks, the flow-control window could not hold a chunk for each peer. */
#define MAX_RANKS 6000

enum agreed_setting {
  AGREED_TRANSPORTS,
  AGREED_ALGORITHMS,
  AGREED_TUNING,
  AGREED_DETERMINISTIC,
  AGREED_QUANTIZATION,
  AGREED_ENCRYPTION, /* need agree only between hosts */
  AGREED_SETTINGS
};

#define MAX_NICS 32

/* A network card that the rank could use with libfabric. */
struct nic_info {
  uint16_t network; /* equal for cards that are known to reach each other; 0 for no card */
  uint8_t speed;    /* in units of 10 Gbit/s, rounded up */
  uint8_t affinity; /* greater for a card that is nearer to the rank's cores */
};

/* Only processes that have proved the id's secret receive this record, and only encrypted or within
 * their host. */
struct peer_info {
  uint64_t table_id; /* packets use it to address this rank of this communicator */
  uint64_t process;  /* identifies the rank's process */
  struct secret key; /* of the process's listeners */
  uint64_t fabric;   /* equal for ranks that libfabric can connect; 0 without libfabric */
  struct nic_info nics[MAX_NICS];
  struct listen_address listen_address;
  uint64_t round_trip_us; /* to the process that made the id */
  struct host host;
  uint64_t threads;                 /* that one call may use */
  uint64_t agreed[AGREED_SETTINGS]; /* digests of the settings that all ranks must share */
};

static inline bool peer_infos_span_hosts(const struct peer_info *infos, int size) {
  for (int rank = 1; rank < size; rank++)
    if (infos[rank].host.memory != infos[0].host.memory)
      return true;
  return false;
}

#endif
