/* Finds out whether MPI takes device pointers, which the bridge cannot read. Which buffers a rank
 * will pass is not known to its peers, so startup.c decides for the whole job. There is no state.
 */
#ifndef ECCL_MPI_DEVICES_H
#define ECCL_MPI_DEVICES_H

/* The function or variable that says so; or NULL. MPI must be initialized. */
const char *devices_find_support(void);

#endif
