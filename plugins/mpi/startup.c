/* Starts the bridge with MPI, and ends it with MPI. */
#include "communicator.h"
#include "datatype.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

/* Another MPI would crash on this one's handles. The process ends, as it does when MPI_Init fails.
 */
static void refuse_another_mpi(void) {
  Dl_info bridge;
  Dl_info expected;
  Dl_info found;
  void *library = dladdr((void *)refuse_another_mpi, &bridge)
                      ? dlopen(bridge.dli_fname, RTLD_LAZY | RTLD_NOLOAD)
                      : NULL;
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
  bridge_finish();
  return MPI_SUCCESS;
}

/* MPI_Finalize deletes the attributes of MPI_COMM_SELF in reverse order, so the bridge outlasts the
 * collectives in the program's own clean-up. */
static int start(int code) {
  if (code != MPI_SUCCESS)
    return code;
  int keyval = 0;
  PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, finish, &keyval, NULL);
  PMPI_Comm_set_attr(MPI_COMM_SELF, keyval, NULL);
  PMPI_Comm_free_keyval(&keyval);
  bridge_start();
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
