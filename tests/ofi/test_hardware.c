/* Finding and choosing NICs. The strict layer supplies the NICs, and hwloc is given a made-up
 * machine. */
#include "strict/find.h"
#include "support/call.h"
#include "support/harness.h"
#include "support/message.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

static void print_cores(FILE *file, int first, int last) {
  static const char *const attributes[] = {"cpuset", "complete_cpuset"};
  for (size_t i = 0; i < LENGTH(attributes); i++) {
    fprintf(file, " %s=\"", attributes[i]);
    for (int word = last / 32; word >= 0; word--) {
      unsigned bits = 0;
      for (int core = first; core <= last; core++)
        bits |= core / 32 == word ? 1U << core % 32 : 0;
      fprintf(file, "0x%08x%s", bits, word ? "," : "\"");
    }
  }
  fputs(" nodeset=\"0x1\" complete_nodeset=\"0x1\">", file);
}

static void print_package(FILE *file, int core, int nic_number) {
  fprintf(file, "<object type=\"Package\" os_index=\"%d\"", core);
  print_cores(file, core, core);
  fprintf(file, "<object type=\"PU\" os_index=\"%d\"", core);
  print_cores(file, core, core);
  fprintf(file,
          "</object><object type=\"PCIDev\" pci_busid=\"0000:%02d:00.0\""
          " pci_type=\"0207 [15b3:101b] [15b3:0007] 00\"/></object>\n",
          nic_number);
}

/* Gives hwloc a machine with one core and one NIC in each package. */
static void describe_machine(int own_core, int own_nic) {
  int descriptor = memfd_create("topology", 0);
  FILE *file = fdopen(dup(descriptor), "w");
  CHECK(file);
  fputs("<?xml version=\"1.0\"?>\n<topology version=\"2.0\">\n<object type=\"Machine\"", file);
  print_cores(file, own_core, own_core + STRICT_NICS - 1);
  fputs("<object type=\"NUMANode\" os_index=\"0\"", file);
  print_cores(file, own_core, own_core + STRICT_NICS - 1);
  fputs("</object>\n", file);
  for (int i = 0; i < STRICT_NICS; i++)
    print_package(file, own_core + i, 1 + (own_nic - 1 + i) % STRICT_NICS);
  fputs("</object></topology>\n", file);
  fclose(file);
  char path[32];
  snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
  set_variable("HWLOC_XMLFILE", path);
}

static void a_rank_takes_the_nearest_nic(void) {
  int core = sched_getcpu();
  cpu_set_t cores;
  CPU_ZERO(&cores);
  CPU_SET(core, &cores);
  CHECK_EQUAL(sched_setaffinity(0, sizeof cores, &cores), 0);
  for (int round = 0; round < 2; round++) {
    int nic_number = 1 + 2 * round + my_rank;
    describe_machine(core, nic_number);
    ecclComm_t comm = join();
    CHECK_EQUAL(strict_find()->nic_number, nic_number);
    call_run(sum_of(5), comm);
    leave(comm);
  }
}

/* CTest runs this program as the root of a user namespace. */
static void fake_a_nic(void) {
  CHECK_EQUAL(unshare(CLONE_NEWNS), 0);
  CHECK_EQUAL(mount("none", "/sys/class", "tmpfs", 0, NULL), 0);
  CHECK_EQUAL(mkdir("/sys/class/infiniband", 0755), 0);
  CHECK_EQUAL(mkdir("/sys/class/infiniband/mlx5_0", 0755), 0);
}

/* Rank 2 has no NIC, and ranks 0 and 3 share a host. */
static void hardware_is_chosen_without_a_setting(void) {
  static const char *const from_rank_0[] = {"shm", "ofi", "tcp", "shm"};
  set_variable("ECCL_OFI_PROVIDER", NULL);
  set_variable("ECCL_HOSTID", (char[]){(char)('a' + my_rank % 3), '\0'});
  if (my_rank != 2)
    fake_a_nic();
  ecclComm_t comm = join();
  const char *transport = NULL;
  SUCCEEDS(ecclCommGetTransport(comm, 0, &transport));
  CHECK_CONTAINS(transport, from_rank_0[my_rank]);
  exercise(comm);
  call_run(sum_of(LONG_MESSAGE), comm);
  leave(comm);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(a_rank_takes_the_nearest_nic, .ranks = 2, .everywhere = true),
      CASE(hardware_is_chosen_without_a_setting, .ranks = 4),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
