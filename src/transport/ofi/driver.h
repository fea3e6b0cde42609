/* Starts and stops libfabric for the process, registers the program's buffers and lists the
 * providers. It is called through `ofi_transport.driver`. Its state is `fabric` (ofi/fabric.h),
 * which belongs to the library lock. */
#ifndef ECCL_TRANSPORT_OFI_DRIVER_H
#define ECCL_TRANSPORT_OFI_DRIVER_H

#include "transport/transport.h"

extern const struct transport_driver ofi_driver;

#endif
