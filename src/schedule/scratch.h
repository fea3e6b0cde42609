/* The scratch buffers of plans. A call has one only while it runs, so a process needs as many as it
 * has calls running at once, however many communicators it has.
 *
 * The executor calls this with the library lock, which guards the list of free buffers. */
#ifndef ECCL_SCHEDULE_SCRATCH_H
#define ECCL_SCHEDULE_SCRATCH_H

/* Returns SCRATCH_BYTES, or NULL if memory ran out. */
char *scratch_acquire(void);
/* Takes NULL too, and leaves NULL in `*scratch`. */
void scratch_release(char **scratch);
/* Frees the buffers that are not in use. */
void scratch_trim(void);

#endif
