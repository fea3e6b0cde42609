/* Paths that the library takes only on a machine with a core for each rank, or with several NUMA
 * nodes. This file replaces the libc functions through which the library finds that out, and has
 * hwloc make up the rest. */
#include "base/numbers.h"
#include "support/call.h"
#include "support/harness.h"
#include "support/many_cores.h"
#include "support/random.h"
#include "support/tables.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <unistd.h>

enum { SOCKETS = 2, CACHES_PER_SOCKET = 3, CORES_PER_CACHE = 6 };
enum { CORES_PER_SOCKET = CACHES_PER_SOCKET * CORES_PER_CACHE, CORES = SOCKETS * CORES_PER_SOCKET };

static unsigned numa_nodes = 1;
static bool was_asked_for_node;

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved. */
int get_nprocs(void) {
  return CORES;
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
  make_up_cores(0, CORES);
  ecclComm_t comm = join();
  CHECK(was_asked_for_node);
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

/* ---- A hierarchy. The ranks are dealt round the sockets, as Open MPI deals them. ---- */

static void bind_to(int cores) {
  int core = my_rank % SOCKETS * CORES_PER_SOCKET + my_rank / SOCKETS;
  set_variable("HWLOC_SYNTHETIC", "package:2 l3:3 l2:3 core:2 pu:1");
  make_up_cores(core - core % cores, cores);
}

static void expect_hierarchy(const char *expected) {
  ecclComm_t comm = join();
  describe("with the hierarchy %s", table_hierarchy(comm));
  CHECK(strcmp(table_hierarchy(comm), expected) == 0);
  call_run(sum_of(5), comm);
  leave(comm);
}

static void the_hierarchy_follows_the_binding(void) {
  bind_to(1);
  expect_hierarchy("1 2 6");
  bind_to(CORES_PER_SOCKET);
  expect_hierarchy("1 2");
  /* A host of 20 is divided, and one of 12 is not. */
  bind_to(1);
  set_variable("ECCL_HOSTID", my_rank < 20 ? "large" : "small");
  expect_hierarchy("2 3 5");
  bind_to(CORES);
  expect_hierarchy("2 3");
}

static uint64_t random_state = 1;

static void run_short_and_long(enum kind kind, ecclComm_t comm) {
  for (int is_long = 0; is_long < 2; is_long++) {
    struct call call = call_draw(kind, &random_state);
    /* The inputs' products are exact, and so independent of the order, only on fewer ranks. */
    call.op = call.op == ecclProd ? ecclSum : call.op;
    size_t bytes =
        is_long ? 400 * KIB / kind_blocks(kind, rank_count) : draw_below(&random_state, 300);
    call.count = bytes / element_size(call.type) + 1;
    call_run(call, comm);
  }
}

static void every_algorithm_on_two_sockets(void) {
  bind_to(1);
  for_each_algorithm(ALL_COLLECTIVES, run_short_and_long);
}

static void hierarchical_algorithms_on_two_hosts(void) {
  bind_to(1);
  set_variable("ECCL_HOSTID", my_rank < 27 ? "large" : "small");
  for_each_algorithm(KIND(ALL_REDUCE) | KIND(REDUCE) | KIND(BROADCAST) | KIND(ALL_GATHER_V),
                     run_short_and_long);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(a_core_for_each_rank, .ranks = 2, .up_to = 5),
      CASE(two_numa_nodes, .ranks = 2, .up_to = 3),
      CASE(the_hierarchy_follows_the_binding, .ranks = RANK_CAPACITY),
      CASE(every_algorithm_on_two_sockets, .ranks = RANK_CAPACITY),
      CASE(hierarchical_algorithms_on_two_hosts, .ranks = RANK_CAPACITY),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
