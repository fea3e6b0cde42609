/* The scratch buffers of plans. A call has one only while it runs, so a process needs as many as it
 * has calls running at once, however many communicators it has.
 *
 * The executor calls this with the lock of the arena whose list of free buffers it uses. */
#ifndef ECCL_SCHEDULE_SCRATCH_H
#define ECCL_SCHEDULE_SCRATCH_H

#include "base/arena.h"

/* Returns SCRATCH_BYTES, or NULL if memory ran out. */
char *scratch_acquire(const struct arena *arena);
/* Takes NULL too, and leaves NULL in `*scratch`. */
void scratch_release(const struct arena *arena, char **scratch);
/* Frees the buffers that are not in use. Needs the library lock. */
void scratch_trim(void);

#endif
