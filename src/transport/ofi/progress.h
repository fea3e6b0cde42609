/* Progress of the fabric. The channels poll it when they cannot go on, and the event loop polls it
 * and asks how long the process may sleep. Its state belongs to the library lock. */
#ifndef ECCL_TRANSPORT_OFI_PROGRESS_H
#define ECCL_TRANSPORT_OFI_PROGRESS_H

#include "transport/ofi/fabric.h"

/* Handles completions, and posts the operations that have been waiting. */
void ofi_poll(void);

extern const struct event_source ofi_progress_source;

#endif
