/* Paths that the library takes only on a machine with a core for each rank, or with several NUMA
 * nodes. This file replaces the two libc functions through which the library finds that out. */
#include "base/numbers.h"
#include "support/call.h"
#include "support/harness.h"

#include <dlfcn.h>
#include <sched.h>
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static unsigned numa_nodes = 1;
static bool was_asked_for_cores, was_asked_for_node;

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved. */
int sched_getaffinity(pid_t pid, size_t bytes, cpu_set_t *cores) {
  (void)pid;
  memset(cores, 0xff, bytes);
  was_asked_for_cores = true;
  return 0;
}

long syscall(long number, ...) {
  va_list list;
  va_start(list, number);
  void *words[6];
  for (size_t i = 0; i < LENGTH(words); i++)
    words[i] = va_arg(list, void *);
  va_end(list);
  if (number != SYS_getcpu) {
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    return real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
  }
  *(unsigned *)words[1] = (unsigned)my_rank % numa_nodes;
  was_asked_for_node = true;
  return 0;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* Blocks of several chunks, of which the last is short. */
static void a_core_for_each_rank(void) {
  ecclComm_t comm = join();
  CHECK(was_asked_for_cores && was_asked_for_node);
  for (int i = 0; i < 2 * KIND_COUNT; i++) {
    struct call call = {
        .kind = i / 2, .type = ecclInt32, .count = 53 * KIB + 5, .root = 1, .seed = i};
    call.in_place = i % 2;
    call.zero_copy = (i + my_rank) % 5 == 0;
    call_run(call, comm);
  }
  leave(comm);
}

static void two_numa_nodes(void) {
  numa_nodes = 2;
  a_core_for_each_rank();
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(a_core_for_each_rank, .ranks = 2, .up_to = 5),
      CASE(two_numa_nodes, .ranks = 2, .up_to = 3),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
