/* What only a real verbs stack shows. It runs as root in the machine of scripts/verbs-guest. */
#include "faults/victim.h"
#include "helpers.h"
#include "support/call.h"
#include "support/harness.h"
#include "support/hosts.h"
#include "support/message.h"
#include "transport/ofi/mr.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

enum { NOBODY = 65534 };

static size_t pinned_bytes(void) {
  FILE *status = fopen("/proc/self/status", "r");
  char line[256] = "";
  while (status && fgets(line, sizeof line, status) && !strstr(line, "VmPin:")) {
  }
  CHECK(status && strstr(line, "VmPin:") && fclose(status) == 0);
  return strtoul(line + strlen("VmPin:"), NULL, 10) * KIB;
}

static void become_user_with_limit(size_t locked_bytes) {
  struct error error;
  CHECK_EQUAL(libfabric_load(&error), ecclSuccess);
  limit_locked_memory(locked_bytes);
  CHECK_EQUAL(setuid(NOBODY), 0);
}

static void run_on(const char *transport) {
  use_default_transports();
  ecclComm_t comm = join();
  check_calls(comm);
  check_transport(comm, (my_rank + 1) % rank_count, transport);
  CHECK(pinned_bytes() <= 32 * MIB);
  CHECK_EQUAL(count_in_log("ECCL warn"), strcmp(transport, "tcp") == 0);
  leave_together(comm);
}

static void under_64_kib_ranks_use_tcp(void) {
  become_user_with_limit(64 * KIB);
  run_on("tcp");
  check_one_warning("ulimit -l");
  set_variable("ECCL_TRANSPORT", "ofi");
  check_join_fails("ulimit -l");
}

/* The library's own pools fit, but not those of ofi_rxm. */
static void under_2_mib_ranks_use_tcp(void) {
  become_user_with_limit(2 * MIB);
  run_on("tcp");
  check_one_warning("ulimit -l");
}

static void under_8_mib_rdma_works(void) {
  become_user_with_limit(8 * MIB);
  run_on("ofi");
}

static void under_32_mib_rdma_works(void) {
  become_user_with_limit(32 * MIB);
  run_on("ofi");
}

/* The messages are more than can be registered at once. */
static void under_64_mib_rdma_works(void) {
  enum { MESSAGES = 5, COUNT = 4 * 1024 * 1024 };
  become_user_with_limit(64 * MIB);
  run_on("ofi");
  ecclComm_t comm = join();
  int *messages[MESSAGES];
  void *handle = NULL;
  for (int i = 0; i < MESSAGES; i++) {
    messages[i] = new_message(COUNT, my_rank ? -1 : i);
    SUCCEEDS(ecclCommRegister(comm, messages[i], COUNT * sizeof(int), &handle));
  }
  int *last = messages[MESSAGES - 1];
  SUCCEEDS(my_rank ? ecclRecv(last, COUNT, ecclInt32, 0, comm, NULL)
                   : ecclSend(last, COUNT, ecclInt32, 1, comm, NULL));
  leave(comm);
  consume_message(last, COUNT, MESSAGES - 1);
  for (int i = 0; i < MESSAGES - 1; i++)
    free(messages[i]);
}

static void without_a_limit_little_is_pinned(void) {
  run_on("ofi");
}

static void an_mpis_shared_receive_queue_is_not_used(void) {
  set_variable("FI_OFI_RXM_USE_SRX", "1");
  run_on("ofi");
}

static void use_own_card(void) {
  set_variable("FI_VERBS_IFACE", my_rank ? "roce1" : "roce0");
}

static void two_cards_reach_each_other(void) {
  use_own_card();
  run_on("ofi");
}

static void with_roce_dropped_ranks_use_tcp(void) {
  use_own_card();
  if (my_rank == 0)
    run_here(
        "nft 'add table inet roce; add chain inet roce in { type filter hook input priority 0; "
        "}; add rule inet roce in udp dport 4791 drop'");
  job_barrier();
  run_on("tcp");
  check_one_warning("UDP port 4791");
  set_variable("ECCL_TRANSPORT", "ofi");
  check_join_fails("UDP port 4791");
  if (my_rank == 0)
    run_here("nft delete table inet roce");
}

/* Uses the process's own instance, as an MPI would. A cache gives the same key twice. */
static bool program_caches_registrations(void) {
  void *library = dlopen("libfabric.so.1", RTLD_NOW | RTLD_GLOBAL);
  struct libfabric own = {0};
  *(void **)&own.dupinfo = dlvsym(library, "fi_dupinfo", "FABRIC_1.3");
  *(void **)&own.getinfo = dlvsym(library, "fi_getinfo", "FABRIC_1.3");
  *(void **)&own.fabric = dlvsym(library, "fi_fabric", "FABRIC_1.1");
  struct fi_info *hints = own.dupinfo(NULL);
  hints->fabric_attr->prov_name = "verbs";
  hints->ep_attr->type = FI_EP_RDM;
  hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
  struct fi_info *info = NULL;
  struct fid_fabric *network = NULL;
  struct fid_domain *domain = NULL;
  CHECK_EQUAL(own.getinfo(LIBFABRIC_API, NULL, NULL, 0, hints, &info), 0);
  CHECK_EQUAL(own.fabric(info->fabric_attr, &network, NULL), 0);
  CHECK_EQUAL(fi_domain(network, info, &domain, NULL), 0);
  static char buffer[4 * KIB];
  struct fid_mr *regions[2];
  for (size_t i = 0; i < 2; i++)
    CHECK_EQUAL(
        fi_mr_reg(domain, buffer, sizeof buffer, FI_REMOTE_READ, 0, 0, 0, &regions[i], NULL), 0);
  return fi_mr_key(regions[0]) == fi_mr_key(regions[1]);
}

/* On rank 0 the program uses libfabric first, and on rank 1 ECCL does. */
static void the_programs_libfabric_keeps_its_cache(void) {
  CHECK(my_rank == 1 || program_caches_registrations());
  ecclComm_t comm = join();
  CHECK(mr_limits.allows_user_memory);
  CHECK(program_caches_registrations());
  CHECK(!getenv("FI_MR_CACHE_MAX_COUNT"));
  check_calls(comm);
  leave(comm);
}

static void a_shared_libfabric_with_a_cache_gets_no_user_memory(void) {
  set_variable("FI_PROVIDER_PATH", "/nonexistent");
  ecclComm_t comm = join();
  CHECK(!mr_limits.allows_user_memory);
  check_calls(comm);
  leave(comm);
}

/* Rank 0 finds a dead peer's messages and the end of its connection together. ofi_rxm normally
 * looks for the latter after every 128th batch of messages, and here does so after each. */
static void a_peer_dies_with_messages_in_the_queue(void) {
  enum { MESSAGES = 48 };
  set_variable("FI_OFI_RXM_CQ_EQ_FAIRNESS", "1");
  ecclComm_t comm = join();
  check_calls(comm);
  pid_t stopped = getpid();
  job_broadcast(&stopped, sizeof stopped);
  stop_rank(0);
  if (my_rank == 1) {
    ecclStream_t stream = new_stream();
    SUCCEEDS(ecclGroupStart());
    for (int i = 0; i < MESSAGES; i++)
      SUCCEEDS(ecclSend(&my_rank, 1, ecclInt32, 0, comm, stream));
    SUCCEEDS(ecclGroupEnd());
    sleep_ms(300);
    die();
  }
  EVENTUALLY(failed_ranks(comm) == RANK(1));
  if (my_rank == 2) {
    sleep_ms(300);
    CHECK_EQUAL(kill(stopped, SIGCONT), 0);
  }
  sleep_ms(300);
  SUCCEEDS(ecclCommAbort(comm));
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(under_64_kib_ranks_use_tcp, .ranks = 2),
      CASE(under_2_mib_ranks_use_tcp, .ranks = 2),
      CASE(under_8_mib_rdma_works, .ranks = 2),
      CASE(under_8_mib_rdma_works, .ranks = 9),
      CASE(under_32_mib_rdma_works, .ranks = 2),
      CASE(under_64_mib_rdma_works, .ranks = 2),
      CASE(without_a_limit_little_is_pinned, .ranks = 9),
      CASE(a_peer_dies_with_messages_in_the_queue, .ranks = 3, .everywhere = true),
      CASE(an_mpis_shared_receive_queue_is_not_used, .ranks = 2),
      CASE(two_cards_reach_each_other, .ranks = 2),
      CASE(with_roce_dropped_ranks_use_tcp, .ranks = 2),
      CASE(the_programs_libfabric_keeps_its_cache, .ranks = 2, .everywhere = true),
      CASE(a_shared_libfabric_with_a_cache_gets_no_user_memory, .ranks = 2, .everywhere = true),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
