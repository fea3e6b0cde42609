/* The libfabric transport, for RDMA networks. transport/registry.c lists it. All of its state
 * belongs to the library lock. A build without libfabric's headers has absent.c in its place.
 *
 * The fabric carries the frames. Two processes still have their TCP connection, which authenticates
 * them, carries control packets and reveals a peer's death. */
#ifndef ECCL_TRANSPORT_OFI_OFI_H
#define ECCL_TRANSPORT_OFI_OFI_H

#include "transport/transport.h"

/* Round figures for a link of 100 Gbit/s, which have not been measured. A chunk and its header
 * fit two of the kernel's packets on a provider that runs on sockets. The figures are in this
 * header because a rank that was built without libfabric must choose the same algorithms as its
 * peers. */
#define OFI_LINK_MODEL                                                                             \
  {                                                                                                \
    .frame_bytes = FRAME_MAX_BYTES, .max_window_bytes = 4 * MIB, .all_peers_bytes = 128 * MIB,     \
    .chunk_bytes = 127 * KIB, .oversubscribed_chunk_bytes = 127 * KIB, .hop = 2, .frame = 0.5,     \
    .byte = 0.00005, .congestion = 0.05, .lookahead_bytes = 4 * FRAME_MAX_BYTES,                   \
    .max_lookahead_bytes = MIB, .is_shared_by_host = true                                          \
  }

extern const struct transport ofi_transport;

#endif
