#include "own_ranks.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LINE_BYTES = 128, VALUES = 64, SPINS_BEFORE_YIELD = 1000 };

/* Only its rank writes to it. */
struct shared_rank {
  _Alignas(LINE_BYTES) atomic_ulong step;
  _Alignas(LINE_BYTES) double values[VALUES];
};

_Static_assert(sizeof(ecclUniqueId) <= sizeof(double[VALUES]), "a broadcast fits the values");

static struct shared_rank *ranks;
static int own_rank, rank_count;
static bool has_core;

/* The dissemination barrier, which lets all ranks go at nearly the same time. */
static void barrier(void) {
  unsigned long step = atomic_load(&ranks[own_rank].step);
  for (int distance = 1; distance < rank_count; distance *= 2) {
    atomic_store_explicit(&ranks[own_rank].step, ++step, memory_order_release);
    const atomic_ulong *other = &ranks[(own_rank + distance) % rank_count].step;
    for (int spins = 0; atomic_load_explicit(other, memory_order_acquire) < step;) {
      if (has_core && spins < SPINS_BEFORE_YIELD)
        spins++;
      else
        sched_yield();
    }
  }
}

static void broadcast(void *data, size_t bytes) {
  if (own_rank == 0)
    memcpy(ranks->values, data, bytes);
  barrier();
  memcpy(data, ranks->values, bytes);
  barrier();
}

static void combine(double *values, size_t count, enum combination how) {
  for (size_t first = 0; first < count; first += VALUES) {
    size_t length = count - first < VALUES ? count - first : VALUES;
    memcpy(ranks[own_rank].values, values + first, length * sizeof *values);
    barrier();
    for (size_t i = 0; i < length; i++) {
      double result = ranks->values[i];
      for (const struct shared_rank *rank = ranks + 1; rank < ranks + rank_count; rank++)
        if (how == COMBINE_SUM)
          result += rank->values[i];
        else if (rank->values[i] > result)
          result = rank->values[i];
      values[first + i] = result;
    }
    barrier();
  }
}

/* The lowest number among the hardware threads of that CPU's core. */
static int core_of(int cpu) {
  char text[96];
  snprintf(text, sizeof text, "/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu);
  FILE *file = fopen(text, "re");
  long first = file && fgets(text, sizeof text, file) ? strtol(text, NULL, 10) : cpu;
  if (file)
    fclose(file);
  return (int)first;
}

/* Lists one usable CPU of each core, and returns their number. */
static int list_cores(int cpus[CPU_SETSIZE]) {
  cpu_set_t allowed;
  cpu_set_t seen;
  CPU_ZERO(&allowed);
  CPU_ZERO(&seen);
  sched_getaffinity(0, sizeof allowed, &allowed);
  int count = 0;
  for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
    int core = CPU_ISSET(cpu, &allowed) ? core_of(cpu) : -1;
    if (core >= 0 && !CPU_ISSET(core, &seen)) {
      CPU_SET(core, &seen);
      cpus[count++] = cpu;
    }
  }
  return count;
}

/* A rank gets a core for each of its threads. The library reports a setting that is malformed. */
static int cores_for_each_rank(int cores) {
  const char *setting = getenv("ECCL_THREADS");
  long threads = setting ? strtol(setting, NULL, 10) : 1;
  if (threads < 1)
    return 1;
  return threads < cores / rank_count ? (int)threads : cores / rank_count;
}

static void bind_to(const int *cpus, int count) {
  cpu_set_t only;
  CPU_ZERO(&only);
  for (int i = 0; i < count; i++)
    CPU_SET(cpus[i], &only);
  if (sched_setaffinity(0, sizeof only, &only) != 0)
    job_abort("cannot bind to a core", strerror(errno));
}

/* The other ranks die with this process. */
static _Noreturn void wait_for_ranks(void) {
  for (int left = rank_count; left > 0; left--) {
    int status = 0;
    pid_t pid = wait(&status);
    if (WIFSIGNALED(status))
      fprintf(stderr, "eccl-perf: the rank with pid %d ended: %s\n", pid,
              strsignal(WTERMSIG(status)));
    if (status != 0)
      exit(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE);
  }
  exit(EXIT_SUCCESS);
}

void own_ranks_start(struct job *job, int nranks) {
  static const struct launcher launcher = {barrier, broadcast, combine, NULL};
  int cpus[CPU_SETSIZE];
  pid_t parent = getpid();
  rank_count = nranks;
  int cores = list_cores(cpus);
  int width = cores_for_each_rank(cores);
  has_core = nranks <= cores;
  ranks = mmap(NULL, (size_t)nranks * sizeof *ranks, PROT_READ | PROT_WRITE,
               MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  for (; own_rank < nranks; own_rank++) {
    pid_t pid = ranks == MAP_FAILED ? -1 : fork();
    if (pid < 0)
      job_abort("cannot start", strerror(errno));
    if (pid > 0)
      continue;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)
      _exit(EXIT_FAILURE);
    job_init(job, &launcher, own_rank, nranks);
    if (has_core)
      bind_to(&cpus[(ptrdiff_t)own_rank * width], width);
    return;
  }
  wait_for_ranks();
}
