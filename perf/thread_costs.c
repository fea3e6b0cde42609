/* Compares ranks that are threads of one process (ecclCommInitAll) with ranks that are processes.
 * The two kinds take turns on the same cores. Usage: thread-costs [RANKS] */
#include "statistics.h"

#include <eccl.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_RANKS = 256, ROUNDS = 21, SIZES = 11, SMALLEST = 8, LARGEST = 8 << 20 };
enum kind { THREADS, PROCESSES, KINDS };
enum call { ALL_REDUCE, BROADCAST, ALL_GATHER, PING_PONG, EXCHANGE, STREAMED, CALLS };

static const char *const call_names[CALLS] = {"all-reduce", "broadcast", "all-gather",
                                              "ping-pong",  "exchange",  "on a stream"};

static struct shared {
  ecclUniqueId id;
  pthread_barrier_t turn; /* the ranks of the other kind sleep here */
  double times[CALLS][SIZES][ROUNDS][KINDS];
} * shared;

static int size;
static cpu_set_t cores;

struct rank {
  enum kind kind;
  int number;
  ecclComm_t comm;
  ecclStream_t stream;
  char *input, *output;
};

static void require(ecclResult_t result) {
  if (result != ecclSuccess)
    exit(EXIT_FAILURE); /* the library has logged the cause */
}

static size_t bytes_at(int index) {
  return (size_t)SMALLEST << 2 * index;
}

/* Neighbours form pairs. A last rank without a partner idles. */
static void ping_pong(const struct rank *rank, size_t count) {
  int peer = rank->number ^ 1;
  for (int side = 0; side < 2 && peer < size; side++)
    require(side == rank->number % 2
                ? ecclSend(rank->input, count, ecclFloat32, peer, rank->comm, NULL)
                : ecclRecv(rank->output, count, ecclFloat32, peer, rank->comm, NULL));
}

static void exchange(const struct rank *rank, size_t count) {
  int previous = (rank->number + size - 1) % size;
  require(ecclGroupStart());
  require(ecclSend(rank->input, count, ecclFloat32, (rank->number + 1) % size, rank->comm, NULL));
  require(ecclRecv(rank->output, count, ecclFloat32, previous, rank->comm, NULL));
  require(ecclGroupEnd());
}

static void issue(const struct rank *rank, enum call call, size_t count, int root) {
  const void *input = rank->input;
  ecclComm_t comm = rank->comm;
  ecclStream_t stream = call == STREAMED ? rank->stream : NULL;
  if (call == PING_PONG)
    ping_pong(rank, count);
  else if (call == EXCHANGE)
    exchange(rank, count);
  else if (call == BROADCAST)
    require(ecclBroadcast(input, rank->output, count, ecclFloat32, root, comm, NULL));
  else if (call == ALL_GATHER)
    require(ecclAllGather(input, rank->output, count / (size_t)size, ecclFloat32, comm, NULL));
  else
    require(ecclAllReduce(input, rank->output, count, ecclFloat32, ecclSum, comm, stream));
  if (stream)
    require(ecclStreamSynchronize(stream));
}

/* The first half of the calls warms up. */
static double time_turn(const struct rank *rank, enum call call, size_t bytes) {
  int calls = 2 + (int)(LARGEST / (bytes + 8192));
  double start = 0;
  for (int half = 0; half < 2; half++) {
    require(ecclBarrier(rank->comm, NULL));
    start = seconds_now();
    for (int i = 0; i < calls; i++)
      issue(rank, call, bytes / sizeof(float), i % size);
  }
  require(ecclBarrier(rank->comm, NULL));
  return (seconds_now() - start) / calls;
}

static void bind_to_core(int index) {
  int core = -1;
  for (int passed = 0; passed <= index % CPU_COUNT(&cores);)
    passed += CPU_ISSET(++core, &cores) != 0;
  cpu_set_t own;
  CPU_ZERO(&own);
  CPU_SET(core, &own);
  sched_setaffinity(0, sizeof own, &own);
}

static void *run_rank(void *argument) {
  struct rank *rank = argument;
  bind_to_core(rank->number);
  pthread_barrier_wait(&shared->turn);
  if (rank->kind == PROCESSES)
    require(ecclCommInitRank(&rank->comm, size, shared->id, rank->number));
  require(ecclStreamCreate(&rank->stream));
  if (!(rank->input = malloc(2 * (size_t)LARGEST)))
    exit(EXIT_FAILURE);
  rank->output = (char *)memset(rank->input, 1, 2 * (size_t)LARGEST) + LARGEST;
  for (int i = 0; i < CALLS * SIZES * ROUNDS * KINDS; i++) {
    enum call call = i / (SIZES * ROUNDS * KINDS);
    int index = i / (ROUNDS * KINDS) % SIZES;
    pthread_barrier_wait(&shared->turn);
    if (i % KINDS != (int)rank->kind)
      continue;
    double time = time_turn(rank, call, bytes_at(index));
    if (rank->number == 0)
      shared->times[call][index][i / KINDS % ROUNDS][rank->kind] = time;
  }
  pthread_barrier_wait(&shared->turn);
  require(ecclStreamDestroy(rank->stream));
  require(ecclCommDestroy(rank->comm));
  free(rank->input);
  return NULL;
}

static void report(void) {
  printf("Time of %d threads over that of %d processes\n%-12s", size, size, "bytes");
  for (int index = 0; index < SIZES; index++)
    printf("%8zu", bytes_at(index));
  printf("%8s\n", "mean");
  for (enum call call = 0; call < CALLS; call++) {
    double logarithms = 0;
    printf("%-12s", call_names[call]);
    for (int index = 0; index < SIZES; index++) {
      double ratios[ROUNDS];
      for (int round = 0; round < ROUNDS; round++)
        ratios[round] = shared->times[call][index][round][THREADS] /
                        shared->times[call][index][round][PROCESSES];
      logarithms += log(median(ratios, ROUNDS));
      printf("%8.2f", median(ratios, ROUNDS));
    }
    printf("%8.2f\n", exp(logarithms / SIZES));
  }
}

static void create_shared(void) {
  shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED)
    exit(EXIT_FAILURE);
  pthread_barrierattr_t attributes;
  pthread_barrierattr_init(&attributes);
  pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_barrier_init(&shared->turn, &attributes, KINDS * (unsigned)size);
}

int main(int argc, char **argv) {
  size = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 2;
  if (size < 2 || size > MAX_RANKS) {
    fprintf(stderr, "Usage: thread-costs [RANKS], with 2 to %d ranks\n", MAX_RANKS);
    return EXIT_FAILURE;
  }
  sched_getaffinity(0, sizeof cores, &cores);
  create_shared();
  for (int number = 0; number < size; number++) {
    if (fork() == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      if (number == 0)
        require(ecclGetUniqueId(&shared->id));
      run_rank(&(struct rank){PROCESSES, .number = number});
      return EXIT_SUCCESS;
    }
  }
  static ecclComm_t comms[MAX_RANKS];
  static struct rank ranks[MAX_RANKS];
  static pthread_t threads[MAX_RANKS];
  require(ecclCommInitAll(comms, size));
  for (int number = 0; number < size; number++) {
    ranks[number] = (struct rank){THREADS, number, .comm = comms[number]};
    if (pthread_create(&threads[number], NULL, run_rank, &ranks[number]))
      return EXIT_FAILURE;
  }
  for (int number = 0; number < size; number++) {
    pthread_join(threads[number], NULL);
    wait(NULL);
  }
  report();
  return EXIT_SUCCESS;
}
