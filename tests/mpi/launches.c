/* Jobs in which some processes lack the bridge, or a communicator spans several worlds. */
#include "unmodified.h"

#include <stdio.h>
#include <unistd.h>

static void sum_over(MPI_Comm comm) {
  int sum = 0;
  int size = 0;
  MPI_Comm_size(comm, &size);
  EXPECT(MPI_Allreduce(&(int){100}, &sum, 1, MPI_INT, MPI_SUM, comm) == MPI_SUCCESS);
  EXPECT(sum == 100 * size);
}

/* Starts every kind of call that the bridge's handshake might match. On a rank without the bridge
 * none of these calls may complete, because the other ranks are still in MPI_Init. */
void test_no_match(void) {
  int data[64];
  int sum = 1;
  int index = 0;
  MPI_Comm copy;
  MPI_Request requests[3];
  MPI_Irecv(data, LENGTH(data), MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &requests[0]);
  MPI_Comm_idup(MPI_COMM_WORLD, &copy, &requests[1]);
  MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &requests[2]);
  MPI_Waitany(3, requests, &index, MPI_STATUS_IGNORE);
  case_fail("request %d was matched", index); // NOLINT(clang-analyzer-optin.mpi.MPI-Checker)
}

/* With TOOL_WAITS, rank 1 stays in the tool's MPI_Init until rank 0 has come this far. */
void test_release_tool(void) {
  if (world_rank == 0)
    MPI_Send(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
}

void test_sum(void) {
  served_calls++;
  sum_over(MPI_COMM_WORLD);
}

/* Each side's MPI_COMM_WORLD is served if it has the bridge. MPI keeps the merged communicator. */
static void use_intercommunicator(MPI_Comm inter, bool is_child) {
  MPI_Comm all;
  test_sum();
  DECLINED(MPI_Barrier(inter));
  MPI_Intercomm_merge(inter, is_child, &all);
  declined_calls++;
  sum_over(all);
  MPI_Comm_free(&all);
  MPI_Comm_disconnect(&inter);
}

void test_spawn(void) {
  MPI_Comm inter;
  MPI_Comm_get_parent(&inter);
  if (inter != MPI_COMM_NULL) {
    use_intercommunicator(inter, true);
    return;
  }
  char program[4096] = "";
  EXPECT(readlink("/proc/self/exe", program, sizeof program - 1) > 0);
  char *arguments[] = {"-u", "LD_PRELOAD", program, "spawn", NULL};
  MPI_Comm_spawn("env", arguments, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter,
                 MPI_ERRCODES_IGNORE);
  use_intercommunicator(inter, false);
}

void test_session(void) {
#if MPI_VERSION >= 4
  MPI_Session session;
  MPI_Group group;
  MPI_Comm comm;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
  MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
  MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
  served_calls++;
  sum_over(comm);
  MPI_Comm_free(&comm);
  MPI_Group_free(&group);
  MPI_Session_finalize(&session);
#else
  case_fail("this MPI has no sessions");
#endif
}
