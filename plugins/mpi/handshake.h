/* Checks that all ranks of MPI_COMM_WORLD run the same bridge. startup.c calls it once, inside
 * MPI_Init. A watchdog thread shares one atomic flag with that call. */
#ifndef ECCL_MPI_HANDSHAKE_H
#define ECCL_MPI_HANDSHAKE_H

#include <stdbool.h>
#include <stdint.h>

/* Returns whether all ranks passed the same hash, and sets `*flag` if any rank has set it. If a
 * rank has no bridge, it aborts the job. */
bool handshake_agree(uint64_t hash, bool *flag);

#endif
