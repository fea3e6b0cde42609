/* Finds out, inside MPI_Init, whether all ranks of MPI_COMM_WORLD run the same bridge. */
#ifndef ECCL_MPI_HANDSHAKE_H
#define ECCL_MPI_HANDSHAKE_H

#include <stdbool.h>
#include <stdint.h>

/* Whether all ranks gave the same digest. If a rank has no bridge, this ends the job. */
bool handshake_agree(uint64_t hash);

#endif
