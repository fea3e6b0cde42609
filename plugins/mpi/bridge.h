/* What all files of the MPI bridge share: logging, background threads, call counts and polling MPI.
 * The state belongs to the process. It is set in MPI_Init, and is read-only, atomic or thread-local
 * afterwards, so any thread may call these functions.
 *
 * The bridge intercepts MPI's blocking collectives through the profiling interface. It either
 * serves a call, which means that ECCL runs it, or declines it and forwards it to MPI. All ranks
 * must make the same choice without communicating. The choice therefore depends only on what MPI
 * requires to be equal on all ranks: the communicator, and a reduction's operation and datatype. A
 * call that only moves data is served whatever its datatypes are. */
#ifndef ECCL_MPI_BRIDGE_H
#define ECCL_MPI_BRIDGE_H

#include <eccl.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))
/* Keeps a rare path out of the code of short calls. */
#define COLD __attribute__((cold, noinline))
/* Inlines everything that the function calls, which shortens the path of short calls. */
#define FLATTENED __attribute__((flatten))
#define LENGTH(array) (sizeof(array) / sizeof *(array))

/* Returned instead of an MPI error code: the bridge did nothing, and MPI must run the call. */
#define DECLINED (-1)

void bridge_start(void);
void bridge_finish(void);

void bridge_log(ecclLogLevel_t level, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Starts a detached thread with all signals blocked. Returns false if that fails. */
bool bridge_start_thread(void (*run)(void *argument), void *argument);

/* Counts the call if `outcome` is DECLINED, and returns `outcome`. */
int bridge_count_declined(int outcome, MPI_Comm comm);
/* Each communicator counts its own served calls, which avoids an atomic operation in every call,
 * and adds them here when it is freed. */
void bridge_count_served(uint64_t calls);

/* Converts ECCL's result to an MPI error code. A failure also goes to the error handler of
 * `comm`. */
int bridge_report_result(MPI_Comm comm, ecclResult_t result);

bool bridge_errors_are_fatal(MPI_Comm comm);

/* ECCL's idle function. It polls MPI so that the program's own messages make progress. It does
 * nothing on the bridge's threads, because MPI's thread level may forbid them to call MPI. */
int bridge_idle(void *unused);

/* One iteration of a wait for another thread or rank: polls MPI and sleeps briefly. */
void bridge_pause(void);

/* Call this after each served call, with the call's number on its communicator. It polls MPI every
 * few calls. */
void bridge_end_call(uint64_t number);

/* A private copy of MPI_COMM_SELF, whose messages the program cannot match. */
MPI_Comm bridge_self(void);

#endif
