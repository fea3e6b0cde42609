/* When libfabric is loaded, and which errors say that it cannot be used. */
#include "support/call.h"
#include "support/harness.h"
#include "transport/ofi/provider.h"

#include <dlfcn.h>

static void it_is_not_loaded_unless_it_is_wanted(void) {
  set_variable("ECCL_HOSTID", my_rank ? "a" : "b");
  ecclComm_t comm = join();
  call_run(sum_of(5), comm);
  CHECK(provider_hardware_exists() || !dlopen("libfabric.so.1", RTLD_NOW | RTLD_NOLOAD));
  leave(comm);
}

static void an_unknown_provider_fails_with_those_found(void) {
  if (my_rank == 1)
    set_variable("ECCL_OFI_PROVIDER", "pigeon");
  ecclComm_t comm = NULL;
  CHECK(ecclCommInitRank(&comm, rank_count, shared_id(), my_rank) != ecclSuccess);
  CHECK_CONTAINS(ecclGetLastError(NULL), "ECCL_OFI_PROVIDER is \"pigeon\"");
  CHECK_CONTAINS(ecclGetLastError(NULL), "providers found: ");
  CHECK_CONTAINS(ecclGetLastError(NULL), "tcp;ofi_rxm");
  job_barrier();
}

static void ranks_with_different_providers_fail_to_join(void) {
  set_variable("ECCL_TRANSPORT", "ofi");
  set_variable("ECCL_OFI_PROVIDER", my_rank ? "shm" : "tcp");
  ecclComm_t comm = NULL;
  RETURNS(ecclInvalidUsage, ecclCommInitRank(&comm, rank_count, shared_id(), my_rank));
  CHECK_CONTAINS(ecclGetLastError(NULL), "no transport");
  job_barrier();
}

/* Rank 0 names no provider and gets one all the same. */
static void a_process_has_one_provider_and_its_own_signals(void) {
  struct signal_handlers before;
  struct signal_handlers after;
  signal_handlers_save(&before);
  set_variable("ECCL_TRANSPORT", "ofi");
  set_variable("ECCL_OFI_PROVIDER", my_rank ? "shm" : NULL);
  ecclComm_t comms[2];
  SUCCEEDS(ecclCommInitAll(comms, 1));
  call_run((struct call){.kind = SHIFT, .type = ecclInt32, .count = 20000}, comms[0]);
  set_variable("ECCL_OFI_PROVIDER", "udp");
  RETURNS(ecclInvalidUsage, ecclCommInitAll(comms + 1, 1));
  CHECK_CONTAINS(ecclGetLastError(NULL), "other communicators of this process use");
  signal_handlers_save(&after);
  for (int number = 1; number < SIGSYS; number++)
    CHECK(before.actions[number].sa_handler == after.actions[number].sa_handler);
  leave(comms[0]);
}

static void count_chosen(const ecclInfo_t *item, void *count) {
  CHECK(!item->active ||
        (strcmp(item->name, "tcp;ofi_rxm") == 0 && strcmp(item->value, "lo") == 0));
  *(int *)count += item->active;
}

static void the_chosen_provider_is_listed(void) {
  int count = 0;
  set_variable("ECCL_OFI_PROVIDER", "tcp;ofi_rxm");
  SUCCEEDS(ecclGetInfo(ecclInfoFabricProviders, count_chosen, &count));
  CHECK_EQUAL(count, 1);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(it_is_not_loaded_unless_it_is_wanted, .ranks = 2),
      CASE(an_unknown_provider_fails_with_those_found, .ranks = 2),
      CASE(ranks_with_different_providers_fail_to_join, .ranks = 2),
      CASE(a_process_has_one_provider_and_its_own_signals, .ranks = 2),
      CASE(the_chosen_provider_is_listed, .ranks = 1),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
