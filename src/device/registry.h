/* Finds device adaptors by name: first the registered adaptors, then the built-in ones, then
 * plugins. Called by device streams and ecclGetInfo, without the library lock. The registry takes
 * that lock itself to guard its list. */
#ifndef ECCL_DEVICE_REGISTRY_H
#define ECCL_DEVICE_REGISTRY_H

#include "base/error.h"

#include <eccl_device.h>

ecclResult_t registry_add(const ecclDeviceAdaptor_t *adaptor, struct error *error);
/* Also loads the adaptor's runtime, if that has not yet succeeded. */
ecclResult_t registry_find(const char *name, const ecclDeviceAdaptor_t **adaptor,
                           struct error *error);

/* Visits the built-in adaptors and those that this process has registered or loaded. The
 * description of an unusable adaptor says why it is unusable. */
void registry_visit(ecclInfoVisitor_t visit, void *argument);

/* Turns the outcome of an adaptor's operation into an error. `action` follows "cannot" in the
 * message. */
ecclResult_t adaptor_check(const ecclDeviceAdaptor_t *adaptor, const char *action,
                           ecclDeviceFailure_t failure, struct error *error);

#endif
