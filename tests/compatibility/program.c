/* Uses the structures whose size a later release may change. Each ends where its memory does, so
 * the library crashes if it takes one for longer than this program's header made it. */
#include <eccl_mpi.h>

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static void *before_guard_page(size_t bytes) {
  size_t page = (size_t)sysconf(_SC_PAGESIZE);
  char *memory = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED || mprotect(memory + page, page, PROT_NONE))
    abort();
  return memory + page - bytes;
}

static void check(ecclResult_t result) {
  if (result != ecclSuccess)
    MPI_Abort(MPI_COMM_WORLD, (int)result);
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  ecclConfig_t *config = before_guard_page(sizeof *config);
  *config = (ecclConfig_t)ECCL_CONFIG_INITIALIZER;
  config->timeoutMs = 30000;
  config->commName = "released";
  ecclComm_t world;
  ecclComm_t reversed;
  int rank;
  check(ecclCommInitFromMPI(&world, MPI_COMM_WORLD, config));
  check(ecclCommUserRank(world, &rank));
  check(ecclCommSplit(world, 0, -rank, &reversed, config));

  static float values[1 << 16];
  values[0] = (float)rank + 1;
  check(ecclAllReduce(values, values, 1 << 16, ecclFloat32, ecclSum, world, NULL));
  if (rank == 0) {
    check(ecclSendTagged(values, 3, ecclFloat32, 0, 7, reversed, NULL));
  } else {
    ecclStatus_t *status = before_guard_page(sizeof *status);
    check(ecclRecvTagged(values + 1, 8, ecclFloat32, ECCL_ANY_SOURCE, ECCL_ANY_TAG, status,
                         reversed, NULL));
    printf("sum %g from %d, tag %d, count %zu\n", (double)values[1], status->source, status->tag,
           status->count);
  }
  check(ecclCommDestroy(reversed));
  check(ecclCommDestroy(world));
  return MPI_Finalize();
}
