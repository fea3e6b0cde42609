/* Maps an MPI communicator to the ECCL communicator that serves it. Every served collective looks
 * its communicator up here. The ECCL communicator is created at the first such collective and
 * stored as an MPI attribute, so it works however the program creates and frees communicators.
 *
 * A mutex in communicator.c guards the list of all communicators, and each thread caches its latest
 * look-up. */
#ifndef ECCL_MPI_COMMUNICATOR_H
#define ECCL_MPI_COMMUNICATOR_H

#include "sequence.h"

#include <sys/queue.h>

struct communicator {
  struct sequence *sequence; /* NULL if the communicator is left to MPI */
  MPI_Comm mpi;
  int rank, size;
  LIST_ENTRY(communicator) link;
  /* The counts and offsets of one call with uneven blocks: four arrays of `size` entries. */
  size_t scratch[];
};

void communicators_start(void);
void communicators_finish(void);

/* Returns NULL if MPI keeps the collectives of `comm`. The first look-up of each communicator is
 * itself a collective. */
struct communicator *communicator_find(MPI_Comm comm);

/* The program's delete callbacks may call collectives on a communicator that is being freed. They
 * run before or after the bridge's own delete callback, and the order may differ between ranks. So
 * the bridge declines every collective on `comm` between these two calls. */
struct freeing {
  MPI_Comm comm;
  const struct freeing *outer;
};

void communicator_begin_free(struct freeing *freeing, MPI_Comm comm);
void communicator_end_free(const struct freeing *freeing);

#endif
