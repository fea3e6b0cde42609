/* Finding and choosing NICs. The strict layer supplies the NICs, and hwloc is given a made-up
 * machine. */
#include "helpers.h"
#include "strict/find.h"
#include "support/call.h"
#include "support/harness.h"
#include "support/message.h"

#include <sched.h>
#include <sys/mman.h>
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

static void run_on_own_host(void) {
  use_default_transports();
  fake_a_nic();
}

/* Each rank has two NICs on the common network, and two on a network of its own. */
static void ranks_spread_over_the_nics_of_a_common_network(void) {
  struct strict_controls *strict = strict_find();
  run_on_own_host();
  for (int nic = 0; nic < STRICT_NICS; nic++)
    strict->networks[nic] = nic % 2 ? 0 : 1 + my_rank;
  ecclComm_t comm = join();
  CHECK_EQUAL(strict->nic_number, my_rank % 2 ? 4 : 2);
  call_run(sum_of(5), comm);
  leave(comm);
}

static void on_routed_networks_ranks_spread_over_all_nics(void) {
  struct strict_controls *strict = strict_find();
  run_on_own_host();
  for (int nic = 0; nic < STRICT_NICS; nic++)
    strict->networks[nic] = my_rank * STRICT_NICS + nic;
  ecclComm_t comm = join();
  CHECK_EQUAL(strict->nic_number, 1 + my_rank);
  leave(comm);
}

/* The NICs of the strict layer are not those that sysfs lists, like psm3's Ethernet interfaces. */
static void software_is_not_taken_for_hardware(void) {
  static const char *const providers[] = {"verbs;ofi_rxd", "psm3"};
  run_on_own_host();
  for (size_t i = 0; i < LENGTH(providers); i++) {
    strict_find()->hardware_name = providers[i];
    ecclComm_t comm = join();
    check_transport(comm, 1 - my_rank, "tcp");
    leave_together(comm);
  }
  check_one_warning("no usable RDMA card");
}

static void a_job_on_one_host_opens_no_endpoint(void) {
  set_variable("ECCL_OFI_PROVIDER", NULL);
  fake_a_nic();
  ecclComm_t comm = join();
  call_run(sum_of(5), comm);
  CHECK_EQUAL(strict_find()->endpoints, 0);
  leave(comm);
}

/* Rank 2 has no NIC, and ranks 0 and 3 share a host. */
static void hardware_is_chosen_without_a_setting(void) {
  static const char *const from_rank_0[] = {"shm", "ofi", "tcp", "shm"};
  set_variable("ECCL_OFI_PROVIDER", NULL);
  set_variable("ECCL_HOSTID", (char[]){(char)('a' + my_rank % 3), '\0'});
  if (my_rank != 2)
    fake_a_nic();
  ecclComm_t comm = join();
  check_transport(comm, 0, from_rank_0[my_rank]);
  exercise(comm);
  call_run(sum_of(LONG_MESSAGE), comm);
  leave(comm);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(a_rank_takes_the_nearest_nic, .ranks = 2, .everywhere = true),
      CASE(ranks_spread_over_the_nics_of_a_common_network, .ranks = 4),
      CASE(on_routed_networks_ranks_spread_over_all_nics, .ranks = 4),
      CASE(software_is_not_taken_for_hardware, .ranks = 2),
      CASE(a_job_on_one_host_opens_no_endpoint, .ranks = 2),
      CASE(hardware_is_chosen_without_a_setting, .ranks = 4),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
