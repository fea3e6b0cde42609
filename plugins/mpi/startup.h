/* Starts the bridge inside MPI_Init, and arranges for it to finish inside MPI_Finalize. The C and
 * Fortran forms of MPI_Init call it, and its state belongs to the thread that initializes MPI. */
#ifndef ECCL_MPI_STARTUP_H
#define ECCL_MPI_STARTUP_H

/* Call this before each function that initializes MPI. `caller` is an address in the code that
 * called that function. */
void startup_prepare(const void *caller);

/* Call this after each function that initializes MPI. It does nothing if that function failed, if
 * an earlier tool intercepted MPI_Init, or if the bridge has already started, as it has when a
 * Fortran binding calls the C function. */
void startup_run(void);

#endif
