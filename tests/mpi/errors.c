/* Erroneous calls in a program whose error handler returns. */
#include "unmodified.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int class_of(int code) {
  int class = 0;
  MPI_Error_class(code, &class);
  return class;
}

static int handled;

// NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the signature.
static void handle(MPI_Comm *comm, int *code, ...) {
  (void)comm;
  handled = *code;
}

static MPI_Comm with_handler(void) {
  MPI_Comm comm;
  MPI_Errhandler handler;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  SERVED(MPI_Barrier(comm));
  MPI_Comm_create_errhandler(handle, &handler);
  MPI_Comm_set_errhandler(comm, handler);
  MPI_Errhandler_free(&handler);
  return comm;
}

/* The sum is long and in place, so an interrupted attempt may overwrite its input. */
static void check_sum(MPI_Comm comm) {
  enum { COUNT = 100000 };
  static int values[COUNT];
  for (int i = 0; i < COUNT; i++)
    values[i] = i + world_rank;
  SERVED(MPI_Allreduce(MPI_IN_PLACE, values, COUNT, MPI_INT, MPI_SUM, comm));
  for (int i = 0; i < COUNT; i++)
    EXPECT(values[i] == world_size * i + world_size * (world_size - 1) / 2);
}

void test_errors(void) {
  int values[2 * MAX_RANKS] = {0};
  MPI_Comm comm = with_handler();
  declined_calls += 3;
  EXPECT(class_of(MPI_Bcast(values, 1, MPI_INT, world_size, comm)) == MPI_ERR_ROOT);
  EXPECT(class_of(MPI_Bcast(values, -1, MPI_INT, 0, comm)) == MPI_ERR_COUNT);
  EXPECT(class_of(MPI_Bcast(values, 1, MPI_DATATYPE_NULL, 0, comm)) == MPI_ERR_TYPE);
  SERVED(MPI_Barrier(comm));

  served_calls++;
  EXPECT(MPI_Allreduce(MPI_IN_PLACE, values, 1 + !world_rank, MPI_INT, MPI_SUM, comm) ==
         MPI_ERR_OTHER);
  EXPECT(handled == MPI_ERR_OTHER);
  SERVED(MPI_Barrier(comm));

  /* Only rank 1 is at fault, and the others must not wait for it. */
  served_calls++;
  int code = MPI_Allgather((int[]){1, 2}, 1 + (world_rank == 1), MPI_INT, values, 1, MPI_INT, comm);
  EXPECT(code == (world_rank == 1 ? MPI_ERR_ARG : MPI_ERR_OTHER));

  served_calls++;
  code = MPI_Allreduce(world_rank ? values : NULL, values + 1, 1, MPI_INT, MPI_SUM, comm);
  EXPECT(code == (world_rank ? MPI_ERR_OTHER : MPI_ERR_ARG));

  /* MPI refuses to pack this type, and only the handler of `comm` may get that error. */
  MPI_Datatype uncommitted;
  MPI_Type_vector(2, 1, 2, MPI_INT, &uncommitted);
  served_calls++;
  handled = MPI_SUCCESS;
  EXPECT(MPI_Bcast(values, 1, uncommitted, 0, comm) == MPI_ERR_OTHER && handled == MPI_ERR_OTHER);
  MPI_Type_free(&uncommitted);
  check_sum(comm);
  MPI_Comm_free(&comm);
}

/* ---- Calls that some ranks complete without waiting for the others ---- */

enum flow { BCAST, SCATTER, SCATTERV, GATHER, GATHERV, REDUCE, ALLTOALLV, FLOWS };

enum { MAX_INTS = 3000 };

/* Rank 1 receives in every flow, and expects `count` ints from each peer. The other ranks pass
 * `sent` as the count. */
static int run_flow(enum flow flow, int sent, int count, int seed, MPI_Comm comm) {
  static int send[MAX_INTS * MAX_RANKS];
  static int recv[MAX_INTS * MAX_RANKS];
  int counts[MAX_RANKS];
  int send_counts[MAX_RANKS];
  int starts[MAX_RANKS];
  int own = world_rank == 1 ? count : sent;
  for (int peer = 0; peer < world_size; peer++) {
    counts[peer] = own;
    send_counts[peer] = peer == world_rank ? own : sent;
    starts[peer] = peer * MAX_INTS;
  }
  for (int peer = 0; peer < world_size; peer++) {
    /* Fills the peer's block at its offset in both the even and the uneven calls. */
    for (int i = 0; i < sent; i++)
      send[peer * sent + i] = send[starts[peer] + i] = seed + i;
  }
  memset(recv, -1, (size_t)count * sizeof *recv);
  served_calls++;
  int code = MPI_SUCCESS;
  if (flow == BCAST)
    code = MPI_Bcast(world_rank ? recv : send, own, MPI_INT, 0, comm);
  else if (flow == SCATTER)
    code = MPI_Scatter(send, own, MPI_INT, recv, own, MPI_INT, 0, comm);
  else if (flow == SCATTERV)
    code = MPI_Scatterv(send, counts, starts, MPI_INT, recv, own, MPI_INT, 0, comm);
  else if (flow == GATHER)
    code = MPI_Gather(send, own, MPI_INT, recv, own, MPI_INT, 1, comm);
  else if (flow == GATHERV)
    code = MPI_Gatherv(send, own, MPI_INT, recv, counts, starts, MPI_INT, 1, comm);
  else if (flow == REDUCE)
    code = MPI_Reduce(send, recv, own, MPI_INT, MPI_MAX, 1, comm);
  else
    code = MPI_Alltoallv(send, send_counts, starts, MPI_INT, recv, counts, starts, MPI_INT, comm);
  for (int i = 0; world_rank == 1 && code == MPI_SUCCESS && i < count; i++)
    EXPECT(recv[i] == seed + i);
  return code;
}

static void fail_then_continue(enum flow flow, MPI_Comm comm) {
  int code = run_flow(flow, 2, 1, 0, comm);
  EXPECT(world_rank != 1 || code != MPI_SUCCESS);
  for (int later = 1; later <= 4; later++) {
    int count = later % 2 ? later : MAX_INTS;
    EXPECT(run_flow(flow, count, count, 1000 * later, comm) == MPI_SUCCESS);
  }
}

void test_later_calls(void) {
  MPI_Comm comm = with_handler();
  for (enum flow flow = 0; flow < FLOWS; flow++) {
    fail_then_continue(flow, comm);
    check_sum(comm);
  }
  /* The root runs as far ahead as flow control lets it. */
  for (int count = 1; count <= MAX_INTS; count += MAX_INTS - 1) {
    if (world_rank == 1)
      usleep(10000);
    run_flow(BCAST, 2, 1, 0, comm);
    for (int later = 0; later < 300; later++)
      EXPECT(run_flow(BCAST, count, count, later, comm) == MPI_SUCCESS);
  }

  /* The ranks that are ahead wait in MPI for the rank that needs them to repeat their calls. The
   * second time, they have also freed the communicator. */
  fail_then_continue(BCAST, comm);
  PMPI_Barrier(MPI_COMM_WORLD);
  fail_then_continue(REDUCE, comm);
  MPI_Comm_free(&comm);
  PMPI_Barrier(MPI_COMM_WORLD);

  /* A slow rank is still inside the long call when the next one fails. */
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  for (int round = 0; round < 3; round++) {
    check_sum(comm);
    served_calls++;
    EXPECT(MPI_Allreduce(NULL, &(int){0}, 1, MPI_INT, MPI_SUM, comm) != MPI_SUCCESS);
  }
  MPI_Comm_free(&comm);

  /* Ranks 0 and 1 both act as root. The mismatch is detected only in a later, correct call. */
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  for (int round = 0; round < 2; round++) {
    served_calls++;
    MPI_Bcast(&(int){0}, 1, MPI_INT, world_rank == 1, comm);
  }
  check_sum(comm);
  MPI_Comm_free(&comm);

  /* Errors are fatal on all ranks but rank 1, which starts last so that only it gets an error. */
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  if (world_rank == 1)
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  SERVED(MPI_Barrier(comm));
  if (world_rank == 1)
    PMPI_Barrier(MPI_COMM_WORLD);
  fail_then_continue(GATHERV, comm);
  if (world_rank != 1)
    PMPI_Barrier(MPI_COMM_WORLD);
  MPI_Comm_free(&comm);
}
