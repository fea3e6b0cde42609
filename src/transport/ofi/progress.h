/* Keeps the open fabric moving: it polls libfabric, tells the event loop how long it may sleep, and
 * looks after the peers at intervals. Its state belongs to the library lock. */
#ifndef ECCL_TRANSPORT_OFI_PROGRESS_H
#define ECCL_TRANSPORT_OFI_PROGRESS_H

void ofi_progress_start(void);
/* Also frees all peers. */
void ofi_progress_stop(void);

/* Handles completions, and posts the operations that have been waiting. */
void ofi_poll(void);
/* Waits, for a bounded time and with the lock, until the short messages that no call has waited for
 * have left. */
void ofi_flush(void);

#endif
