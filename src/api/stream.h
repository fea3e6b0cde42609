/* The check that the timed waits for streams and for events share. It has no state. */
#ifndef ECCL_API_STREAM_H
#define ECCL_API_STREAM_H

#include "base/error.h"

#include <stdint.h>

/* Turns a public call's time limit into a deadline, or reports that the limit is invalid. Called
 * without the library lock. */
ecclResult_t stream_deadline_after(const char *call, int timeout_ms, int64_t *deadline);

#endif
