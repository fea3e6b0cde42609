/* Starts and stops libfabric for the process, registers the program's buffers and lists the
 * providers. It is called through `ofi_transport.driver`. Its state belongs to the library lock.
 *
 * A communicator first publishes the NICs that it could use. The fabric opens only when it turns
 * out to have a peer on another host, on a NIC that suits all its ranks. */
#ifndef ECCL_TRANSPORT_OFI_DRIVER_H
#define ECCL_TRANSPORT_OFI_DRIVER_H

#include "transport/transport.h"

extern const struct transport_driver ofi_driver;

#endif
