#include "startup.h"

#include "communicator.h"
#include "datatype.h"
#include "devices.h"
#include "handshake.h"
#include "symbols.h"

static bool is_prepared;

static int finish(MPI_Comm comm, int keyval, void *value, void *extra) {
  (void)comm, (void)keyval, (void)value, (void)extra;
  communicators_finish();
  bridge_finish();
  return MPI_SUCCESS;
}

static bool may_serve(int rank) {
  uint64_t hash = (symbols_hash_shadowed() * 31 + datatypes_hash()) * 31 + ECCL_VERSION_CODE;
  const char *support = devices_find_support();
  bool takes_devices = support != NULL;
  bool are_compatible = handshake_agree(hash, &takes_devices);
  if (rank == 0 && !are_compatible)
    ecclLog(
        ecclLogWarn,
        "MPI keeps all collectives, because the ranks differ in the MPI bridge's version, in the "
        "tools that precede it in LD_PRELOAD, or in their datatypes' sizes or byte order");
  else if (rank == 0 && takes_devices)
    bridge_log(ecclLogWarn,
               "MPI keeps all collectives, because it takes device pointers, as %s says; if the "
               "program passes none, turn MPI's GPU support off",
               support ? support : "another rank");
  return are_compatible && !takes_devices;
}

/* MPI_Finalize deletes the attributes of MPI_COMM_SELF in reverse order. The bridge sets its
 * attribute first, so it still serves the collectives in the program's own delete callbacks. */
static void start(void) {
  int keyval = 0;
  PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, finish, &keyval, NULL);
  PMPI_Comm_set_attr(MPI_COMM_SELF, keyval, NULL);
  PMPI_Comm_free_keyval(&keyval);
  bridge_start();
  datatypes_start();
  int rank = 0;
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (!may_serve(rank))
    return;
  communicators_start();
  if (rank == 0)
    symbols_warn_of_later_tool();
}

void startup_prepare(const void *caller) {
  symbols_reject_other_mpi(caller);
  is_prepared = true;
}

void startup_run(void) {
  static bool has_started;
  int is_initialized = 0;
  if (is_prepared)
    PMPI_Initialized(&is_initialized);
  if (is_initialized && !has_started) {
    has_started = true;
    start();
  }
}

EXPORTED int MPI_Init(int *argc, char ***argv) {
  DECLARE_NEXT(MPI_Init);
  startup_prepare(__builtin_return_address(0));
  int code = next(argc, argv);
  startup_run();
  return code;
}

EXPORTED int MPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
  DECLARE_NEXT(MPI_Init_thread);
  startup_prepare(__builtin_return_address(0));
  int code = next(argc, argv, required, provided);
  startup_run();
  return code;
}

/* A profiling tool after the bridge calls the PMPI forms, and may then take any time to set itself
 * up. The handshake has a deadline, so it must run before control returns to the tool. */

EXPORTED int PMPI_Init(int *argc, char ***argv) {
  DECLARE_NEXT(PMPI_Init);
  int code = next(argc, argv);
  startup_run();
  return code;
}

EXPORTED int PMPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
  DECLARE_NEXT(PMPI_Init_thread);
  int code = next(argc, argv, required, provided);
  startup_run();
  return code;
}
