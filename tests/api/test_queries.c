/* The calls that tools and layers on top of the library use. tests/tools covers what they list. */
#include "support/connections.h"
#include "support/harness.h"

#include <unistd.h>

struct search {
  const char *name;
  int items, matches, active;
};

static void look_for(const ecclInfo_t *item, void *argument) {
  struct search *search = argument;
  CHECK(item->name && item->value && item->description);
  /* A visitor may call the library. */
  ecclStream_t stream = new_stream();
  SUCCEEDS(ecclStreamDestroy(stream));
  search->items++;
  if (strcmp(item->name, search->name) == 0) {
    search->matches++;
    search->active += item->active;
  }
}

static struct search search_for(ecclInfoTopic_t topic, const char *name) {
  struct search search = {.name = name};
  SUCCEEDS(ecclGetInfo(topic, look_for, &search));
  return search;
}

static void every_topic_has_items(void) {
  for (ecclInfoTopic_t topic = ecclInfoSettings; topic <= ecclInfoAlgorithms; topic++)
    CHECK(search_for(topic, "").items > 0);
  CHECK_EQUAL(search_for(ecclInfoDeviceAdaptors, "opencl").matches, 1);

  struct search search = {.name = ""};
  RETURNS(ecclInvalidArgument, ecclGetInfo(ecclInfoAlgorithms + 1, look_for, &search));
  CHECK_CONTAINS(ecclGetLastError(NULL), "no ecclInfoTopic_t");
  RETURNS(ecclInvalidArgument, ecclGetInfo(ecclInfoSettings, NULL, NULL));
}

static void a_peers_transport_is_named(void) {
  set_variable("ECCL_HOSTID", my_rank == 2 ? "apart" : "together");
  ecclComm_t comm = join();
  for (int peer = 0; peer < rank_count; peer++) {
    const char *expected = peer != my_rank && (peer == 2 || my_rank == 2) ? "tcp" : "shm";
    const char *name = NULL;
    ecclComm_t pair = NULL;
    SUCCEEDS(ecclCommGetTransport(comm, peer, &name));
    CHECK_CONTAINS(name, expected);
    SUCCEEDS(ecclCommPair(comm, peer, &pair));
    SUCCEEDS(ecclCommGetTransport(pair, peer > my_rank, &name));
    CHECK_CONTAINS(name, expected);
    RETURNS(ecclInvalidArgument, ecclCommGetTransport(pair, 2, &name));
    RETURNS(ecclInvalidArgument, ecclCommGetTransport(comm, -1, &name));
  }
  RETURNS(ecclInvalidArgument, ecclCommGetTransport(comm, 0, NULL));
  leave_together(comm);
}

static void a_layer_logs_before_any_communicator(void) {
  char path[] = "/tmp/eccl-log-XXXXXX";
  int file = mkstemp(path);
  set_variable("ECCL_DEBUG", "info");
  set_variable("ECCL_DEBUG_FILE", path);
  SUCCEEDS(ecclLog(ecclLogTrace, "unwanted"));
  SUCCEEDS(ecclLog(ecclLogInfo, "100%s"));
  char text[512] = "";
  CHECK(read(file, text, sizeof text - 1) > 0);
  RETURNS(ecclInvalidArgument, ecclLog(ecclLogTrace + 1, ""));
  RETURNS(ecclInvalidArgument, ecclLog(ecclLogInfo, NULL));
  close(file);
  unlink(path);
  CHECK_CONTAINS(text, "ECCL info: 100%s\n");
  CHECK(!strstr(text, "unwanted"));
}

static const char *locate(void *rank, int *own_rank, int *nranks) {
  *own_rank = *(int *)rank;
  *nranks = rank_count;
  return NULL;
}

static const char *broadcast(void *unused, void *data, size_t bytes) {
  (void)unused;
  for (size_t done = 0; done < bytes; done += ECCL_UNIQUE_ID_BYTES)
    job_broadcast((char *)data + done,
                  bytes - done < ECCL_UNIQUE_ID_BYTES ? bytes - done : ECCL_UNIQUE_ID_BYTES);
  return NULL;
}

static const char *fail_to_broadcast(void *unused, void *data, size_t bytes) {
  (void)unused, (void)data, (void)bytes;
  return "the pigeon is lost";
}

static void a_runtime_passes_the_id(void) {
  ecclRuntime_t runtime = {sizeof runtime, NULL, locate, broadcast, &my_rank, 0};
  ecclComm_t comm = NULL;
  int sum = 0;
  SUCCEEDS(ecclCommInitFromRuntime(&comm, &runtime, NULL));
  SUCCEEDS(ecclAllReduce(&my_rank, &sum, 1, ecclInt, ecclSum, comm, NULL));
  CHECK_EQUAL(sum, rank_count * (rank_count - 1) / 2);
  leave(comm);
}

static void a_runtimes_own_collectives_have_no_host_timeout_unless_it_is_set(void) {
  static const struct {
    const char *setting;
    bool replaces_collectives;
    int timeout_ms;
  } cases[] = {{NULL, false, 60000}, {NULL, true, 0}, {" ", true, 0}, {"5", true, 5000}};
  for (size_t i = 0; i < LENGTH(cases); i++) {
    ecclRuntime_t runtime = {sizeof runtime, NULL,     locate,
                             broadcast,      &my_rank, cases[i].replaces_collectives};
    ecclComm_t comm = NULL;
    set_variable("ECCL_HOST_TIMEOUT", cases[i].setting);
    SUCCEEDS(ecclCommInitFromRuntime(&comm, &runtime, NULL));
    CHECK_EQUAL(host_timeout_ms_of(comm), cases[i].timeout_ms);
    leave(comm);
  }
}

static void a_runtimes_failure_is_named(void) {
  ecclComm_t comm = NULL;
  RETURNS(ecclInvalidArgument, ecclCommInitFromRuntime(&comm, NULL, NULL));
  ecclRuntime_t runtime = {sizeof runtime, "loft", locate, fail_to_broadcast, &rank_count, 0};
  RETURNS(ecclInvalidArgument, ecclCommInitFromRuntime(&comm, &runtime, NULL));
  CHECK_CONTAINS(ecclGetLastError(NULL), "loft: rank 2 is not one of the 2 ranks");
  runtime.arg = &my_rank;
  RETURNS(ecclSystemError, ecclCommInitFromRuntime(&comm, &runtime, NULL));
  CHECK_CONTAINS(ecclGetLastError(NULL), "the pigeon is lost");
  CHECK(!comm);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(every_topic_has_items, .ranks = 1),
      CASE(a_peers_transport_is_named, .ranks = 3),
      CASE(a_layer_logs_before_any_communicator, .ranks = 1),
      CASE(a_runtime_passes_the_id, .ranks = 1, .up_to = 3),
      CASE(a_runtimes_own_collectives_have_no_host_timeout_unless_it_is_set, .ranks = 2),
      CASE(a_runtimes_failure_is_named, .ranks = 2),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
