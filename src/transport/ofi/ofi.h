/* What the libfabric transport keeps for the whole process. Called with the library lock.
 *
 * Two processes still have their TCP link. It proves the token, carries notices and tells of a
 * death; the fabric carries the frames. */
#ifndef ECCL_TRANSPORT_OFI_OFI_H
#define ECCL_TRANSPORT_OFI_OFI_H

#include "transport/link/link.h"

/* Opens the fabric if need be, and names it on `card`, which has its endpoint. If there is a
 * fallback and the settings name no provider, only RDMA hardware is used and none is no error. */
ecclResult_t ofi_advertise(const struct settings *settings, bool has_fallback, struct card *card,
                           struct error *error);
/* Takes over a PACKET_FABRIC. */
void ofi_greeted(struct link *link, struct delivery *delivery);
/* Moves what can be moved. */
void ofi_poll(void);
/* Call it once all channels and links are closed, and before the links are freed. */
void ofi_close(void);
/* The process is exiting, and libfabric is about to be finalised under the progress thread. */
void ofi_halt(void);

/* Lists the providers and devices that would do. Called without the lock. */
void ofi_visit_providers(const struct settings *settings, bool has_fallback,
                         const struct endpoint *endpoint, ecclInfoVisitor_t visit, void *argument);

/* Registers memory with the open fabric. */
struct region;
ecclResult_t ofi_register(void *address, size_t bytes, struct region **region, struct error *error);
void ofi_deregister(struct region *region);

#endif
