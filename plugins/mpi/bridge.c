#include "bridge.h"

#include "communicator.h"
#include "datatype.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

/* A rank that never waits long is never idle, and may still owe a peer the rest of a message. */
#define CALLS_PER_PROBE 32

/* MPI gets this share of a wait, which is also the most that it can delay the wait's end. */
#define IDLE_SHARE (1.0 / 16)
#define IDLE_SECONDS_MOST 2e-3

static int world_rank;
static MPI_Comm self;
static atomic_ullong served_calls, declined_calls;
static _Thread_local double last_idle; /* 0 at the start of a call */

MPI_Comm bridge_self(void) {
  return self;
}

/* ---- Keeping MPI moving ---- */

/* A probe that finds a message need not make progress, so this asks for an unlikely one. Neither
 * does MPICH on a communicator of one rank. */
static void probe(void) {
  int found = 0;
  PMPI_Iprobe(world_rank, 32767, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
}

int bridge_idle(void *unused) {
  (void)unused;
  double now = PMPI_Wtime();
  double share = last_idle > 0 ? (now - last_idle) * IDLE_SHARE : 0;
  double end = now + (share < IDLE_SECONDS_MOST ? share : IDLE_SECONDS_MOST);
  do
    probe();
  while ((last_idle = PMPI_Wtime()) < end);
  return 0;
}

/* ---- Outcomes ---- */

int bridge_count(int outcome) {
  unsigned long long earlier = atomic_fetch_add_explicit(
      outcome == DECLINED ? &declined_calls : &served_calls, 1, memory_order_relaxed);
  if (outcome != DECLINED && earlier % CALLS_PER_PROBE == 0)
    probe();
  last_idle = 0;
  return outcome;
}

int bridge_conclude(MPI_Comm comm, ecclResult_t result) {
  if (result == ecclSuccess)
    return MPI_SUCCESS;
  /* The cause is in ECCL's log. */
  int code = result == ecclInvalidArgument ? MPI_ERR_ARG : MPI_ERR_OTHER;
  PMPI_Comm_call_errhandler(comm, code);
  return code;
}

/* ---- Starting and ending ---- */

/* Another MPI would crash on this one's handles. The process ends, as it does when MPI_Init fails.
 */
static void refuse_another_mpi(void) {
  Dl_info bridge;
  Dl_info expected;
  Dl_info found;
  void *library = dladdr(&self, &bridge) ? dlopen(bridge.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
  if (!library)
    return;
  if (dladdr(dlsym(library, "PMPI_Init"), &expected) &&
      dladdr(dlsym(RTLD_DEFAULT, "PMPI_Init"), &found) && expected.dli_fbase != found.dli_fbase) {
    char text[512];
    snprintf(text, sizeof text,
             "the MPI bridge was built for %s, but the program uses %s; build the bridge with the "
             "program's MPI",
             expected.dli_fname, found.dli_fname);
    ecclLog(ecclLogError, text);
    exit(EXIT_FAILURE);
  }
  dlclose(library);
}

static int finish(MPI_Comm comm, int keyval, void *value, void *extra) {
  (void)comm, (void)keyval, (void)value, (void)extra;
  communicators_finish();
  PMPI_Comm_free(&self);
  if (world_rank == 0) {
    char text[80];
    snprintf(text, sizeof text, "served %llu of %llu collective calls", served_calls,
             served_calls + declined_calls);
    ecclLog(ecclLogInfo, text);
  }
  return MPI_SUCCESS;
}

/* MPI_Finalize deletes the attributes of MPI_COMM_SELF in reverse order, so the bridge outlasts the
 * collectives in the program's own clean-up. */
static int start(int code) {
  if (code != MPI_SUCCESS)
    return code;
  int keyval = 0;
  PMPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
  PMPI_Comm_split(MPI_COMM_SELF, 0, 0, &self);
  /* An error there belongs to the program's call, whose communicator has its own handler. */
  PMPI_Comm_set_errhandler(self, MPI_ERRORS_RETURN);
  PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, finish, &keyval, NULL);
  PMPI_Comm_set_attr(MPI_COMM_SELF, keyval, NULL);
  PMPI_Comm_free_keyval(&keyval);
  datatypes_start();
  communicators_start();
  return code;
}

EXPORTED int MPI_Init(int *argc, char ***argv) {
  refuse_another_mpi();
  return start(PMPI_Init(argc, argv));
}

EXPORTED int MPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
  refuse_another_mpi();
  return start(PMPI_Init_thread(argc, argv, required, provided));
}
