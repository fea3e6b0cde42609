#include "startup.h"

#include "communicator.h"
#include "datatype.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

/* Tools define PMPI_Init too, but have no reason to replace this one. */
#define MARK_OF_AN_MPI "PMPI_Get_version"

/* An address in the MPI that the library around `code` is linked with, or NULL. */
static void *mpi_linked_with(const void *code) {
  Dl_info info;
  void *library = dladdr(code, &info) ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
  if (!library)
    return NULL;
  void *mpi = dlsym(library, MARK_OF_AN_MPI);
  dlclose(library);
  return mpi;
}

static void refuse_if_another(const void *mpi) {
  Dl_info expected;
  Dl_info found;
  if (!dladdr(mpi_linked_with((void *)refuse_if_another), &expected) || !dladdr(mpi, &found) ||
      expected.dli_fbase == found.dli_fbase)
    return;
  char text[512];
  snprintf(text, sizeof text,
           "the MPI bridge was built for %s, but the program uses %s; build the bridge with the "
           "program's MPI",
           expected.dli_fname, found.dli_fname);
  ecclLog(ecclLogError, text);
  exit(EXIT_FAILURE);
}

/* The default search misses the MPI of a module such as mpi4py. One that is merely loaded is no
 * reason to refuse. */
void startup_refuse_another_mpi(const void *caller) {
  refuse_if_another(dlsym(RTLD_DEFAULT, MARK_OF_AN_MPI));
  refuse_if_another(mpi_linked_with(caller));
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
  startup_refuse_another_mpi(__builtin_return_address(0));
  return start(PMPI_Init(argc, argv));
}

EXPORTED int MPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
  startup_refuse_another_mpi(__builtin_return_address(0));
  return start(PMPI_Init_thread(argc, argv, required, provided));
}
