/* Adaptors by name: the registered ones, the built-in ones, then plugins. Called without the
 * library lock. */
#ifndef ECCL_DEVICE_REGISTRY_H
#define ECCL_DEVICE_REGISTRY_H

#include "base/error.h"

#include <eccl_device.h>

ecclResult_t registry_add(const ecclDeviceAdaptor_t *adaptor, struct error *error);
/* Also loads the adaptor's runtime. */
ecclResult_t registry_find(const char *name, const ecclDeviceAdaptor_t **adaptor,
                           struct error *error);

/* The built-in adaptors and the others that this process has met, each with why it is unusable. */
void registry_visit(ecclInfoVisitor_t visit, void *argument);

/* The result of an adaptor's operation. `action` completes "cannot ...". */
ecclResult_t adaptor_check(const ecclDeviceAdaptor_t *adaptor, const char *action,
                           ecclDeviceFailure_t failure, struct error *error);

#endif
