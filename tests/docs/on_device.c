/* Usage: on_device ADAPTOR
 * A sum through the manual's adaptor, whose device takes host memory. */
#include <eccl.h>

int main(int argc, char **argv) {
  ecclComm_t comm = NULL;
  ecclStream_t stream = NULL;
  int ranks = 0;
  int sum = 1;
  return argc != 2 || ecclCommInitFromEnv(&comm, NULL) || ecclCommCount(comm, &ranks) ||
         ecclStreamCreateFromDevice(&stream, argv[1], NULL) ||
         ecclAllReduce(&sum, &sum, 1, ecclInt, ecclSum, comm, stream) ||
         ecclStreamSynchronize(stream) || ecclStreamDestroy(stream) || ecclCommDestroy(comm) ||
         ranks < 2 || sum != ranks;
}
