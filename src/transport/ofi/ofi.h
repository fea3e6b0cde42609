/* What the libfabric transport keeps for the whole process. Called with the library lock.
 *
 * Two processes still have their TCP link. It proves the token, carries notices and tells of a
 * death; the fabric carries the frames. */
#ifndef ECCL_TRANSPORT_OFI_OFI_H
#define ECCL_TRANSPORT_OFI_OFI_H

#include "net/connection.h"
#include "transport/transport.h"

/* Moves what can be moved. */
void ofi_poll(void);

/* These are as in struct transport. If tcp is allowed too and the settings name no provider, only
 * RDMA hardware is used, and none is no error. */
ecclResult_t ofi_advertise(const struct settings *settings, const struct transport_choice *choice,
                           struct peer_info *peer_info, struct error *error);
void ofi_receive_hello(struct connection *connection, const struct receive_buffer *buffer);
void ofi_shut_down(void);
void ofi_halt(void);
ecclResult_t ofi_register(void *address, size_t bytes, struct mr **mr, struct error *error);
ecclResult_t ofi_visit_providers(const struct settings *settings,
                                 const struct transport_choice *choice, ecclInfoVisitor_t visit,
                                 void *argument, struct error *error);

#endif
