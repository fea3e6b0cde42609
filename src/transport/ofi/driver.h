/* Starts, polls and stops libfabric for the process, registers the program's buffers and lists the
 * providers. It is called through `ofi_transport.driver`, by the event loop, and by channels that
 * cannot go on. Its state, with `fabric` (ofi/fabric.h), belongs to the library lock. */
#ifndef ECCL_TRANSPORT_OFI_DRIVER_H
#define ECCL_TRANSPORT_OFI_DRIVER_H

#include "transport/transport.h"

extern const struct transport_driver ofi_driver;

/* Handles completions, and posts the operations that have been waiting. */
void ofi_poll(void);

#endif
