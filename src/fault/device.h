/* Turns a device's failure or stall into a failure of the requests that are staged through it.
 * schedule/ and p2p/ call it with the library lock. It has no state of its own. */
#ifndef ECCL_FAULT_DEVICE_H
#define ECCL_FAULT_DEVICE_H

#include "core/staging.h"

/* If the request's device queue has failed, fails the context and returns true. */
bool fault_check_device(const struct request *request);

/* Applies the request's timeout to its device's copies. Returns true if the request may be waiting
 * for the device and not for a peer, in which case the watchdog must leave it alone. */
bool fault_inspect_device(struct request *request, int64_t now);

#endif
