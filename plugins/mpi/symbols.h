/* Where the bridge stands among the libraries that define MPI's functions: profiling tools, which
 * come before or after it, and MPI itself. */
#ifndef ECCL_MPI_SYMBOLS_H
#define ECCL_MPI_SYMBOLS_H

#include <stdint.h>

/* Another MPI would crash on this one's handles. The process ends, as it does when MPI_Init fails.
 * `caller` is an address in the code that starts MPI. */
void symbols_reject_other_mpi(const void *caller);

/* The function that the program would reach without the bridge: a tool's, or else MPI's. */
void *symbols_next(const char *name, void *_Atomic *cache);

/* Declares `next` as that function. */
#define DECLARE_NEXT(name)                                                                         \
  static void *_Atomic next_address;                                                               \
  __typeof__(name) *next = symbols_next(SYMBOLS_TEXT(name), &next_address)
#define SYMBOLS_TEXT(name) #name

/* A digest of which of the bridge's functions an earlier library defines too. */
uint64_t symbols_hash_shadowed(void);

/* Warns if a later library is a tool that will miss the served calls. */
void symbols_warn_of_later_tool(void);

#endif
