/* Finds the other libraries that define MPI's functions: MPI itself, and profiling tools before or
 * after the bridge. The entry points use it to forward calls, and startup.c to check the load
 * order. Its only state is an atomic cache for each forwarded function, so any thread may call
 * it. */
#ifndef ECCL_MPI_SYMBOLS_H
#define ECCL_MPI_SYMBOLS_H

#include <stdint.h>

/* Exits if the program uses another MPI than the bridge was built with, because that MPI would
 * crash on the bridge's handles. `caller` is an address in the code that initializes MPI. */
void symbols_reject_other_mpi(const void *caller);

/* Returns the function that the program would call without the bridge: a tool's, or else MPI's. */
void *symbols_next(const char *name, void *_Atomic *cache);

/* Declares a local `next` that points to the function that symbols_next finds. */
#define DECLARE_NEXT(name)                                                                         \
  static void *_Atomic next_address;                                                               \
  __typeof__(name) *next = symbols_next(SYMBOLS_TEXT(name), &next_address)
#define SYMBOLS_TEXT(name) #name

/* A hash of the set of the bridge's functions that an earlier library also defines. */
uint64_t symbols_hash_shadowed(void);

/* Warns if a later library is a tool that will miss the served calls. */
void symbols_warn_of_later_tool(void);

#endif
