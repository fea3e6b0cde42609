/* The bridge serves MPI's blocking collectives through the profiling interface.
 *
 * All ranks of a call must agree on whether it is served, without talking. So the choice rests only
 * on what MPI requires to be the same everywhere: the communicator, and a reduction's operation and
 * datatype. A call that only moves data is served whatever its datatypes. */
#ifndef ECCL_MPI_BRIDGE_H
#define ECCL_MPI_BRIDGE_H

#include <eccl.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))
/* Keeps a rare path out of the code of short calls. */
#define COLD __attribute__((cold, noinline))
/* Compiles all else that a short call runs into the function. */
#define FLATTENED __attribute__((flatten))
#define LENGTH(array) (sizeof(array) / sizeof *(array))

/* In place of an MPI error code: nothing was done, and the call is MPI's to run or to reject. */
#define DECLINED (-1)

void bridge_start(void);
void bridge_finish(void);

void bridge_log(ecclLogLevel_t level, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* The thread is detached, and takes none of the program's signals. */
bool bridge_start_thread(void (*run)(void *argument), void *argument);

/* Counts a call if it was declined, and returns `outcome`. */
int bridge_count_declined(int outcome);
/* Served calls are counted for each communicator, to spare each of them an atomic operation. */
void bridge_count_served(uint64_t calls);

/* The outcome of a served call. A failure goes to the error handler of `comm`. */
int bridge_report_result(MPI_Comm comm, ecclResult_t result);

bool bridge_errors_are_fatal(MPI_Comm comm);

/* An idle function for ECCL, which keeps MPI's own messages moving. It does nothing on the bridge's
 * threads, which MPI's thread level may not allow for. */
int bridge_idle(void *unused);

/* One turn of a wait for another thread or rank: it is idle, and sleeps a little. */
void bridge_pause(void);

/* Follows a communicator's served call of that number. Some keep MPI's messages moving too. */
void bridge_end_call(uint64_t number);

/* A communicator of this process alone that the program cannot see. */
MPI_Comm bridge_self(void);

#endif
