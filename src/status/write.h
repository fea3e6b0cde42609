/* Takes a survey and writes it to a descriptor. Called by api/, without the library lock. */
#ifndef ECCL_STATUS_WRITE_H
#define ECCL_STATUS_WRITE_H

#include "base/error.h"

ecclResult_t status_write(int descriptor, ecclJobStatusFormat_t format, struct error *error);

#endif
