/* Connections that do not know the token. They go only to listeners that a rank of the job finds
 * among its own descriptors, and come from another rank's process. */
#include "cluster/helpers.h"
#include "cluster/internals.h"
#include "support/call.h"

#include <netinet/in.h>
#include <sys/resource.h>
#include <sys/un.h>
#include <unistd.h>

enum { FLOOD_CONNECTIONS = 300, DESCRIPTOR_LIMIT = 128 };

struct target {
  union {
    struct sockaddr any;
    struct sockaddr_un largest;
  } address;
  socklen_t length;
};

/* The listener of rank 0 that is of the given family; it must have just one. */
static struct target shared_target(int family) {
  struct target target = {0};
  int listeners[4];
  int found = 0;
  for (int i = my_rank == 0 ? find_listeners(listeners, LENGTH(listeners)) : 0; i-- > 0;) {
    struct target next = {.length = sizeof next.address};
    CHECK_EQUAL(getsockname(listeners[i], &next.address.any, &next.length), 0);
    if (next.address.any.sa_family == family) {
      target = next;
      found++;
    }
  }
  CHECK_EQUAL(found, my_rank == 0);
  job_broadcast(&target, sizeof target);
  return target;
}

static int connect_to(const struct target *target) {
  int client = socket(target->address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  CHECK(client >= 0);
  CHECK_EQUAL(connect(client, &target->address.any, target->length), 0);
  return client;
}

/* Depending on `turn`, sends nothing, junk, half a hello or a wrong token, or shuts down. */
static int connect_without_token(const struct target *target, int turn) {
  static const char junk[] = "GET / HTTP/1.1\r\nHost: localhost\r\nAccept: */*\r\n\r\n";
  char hello[256];
  size_t bytes = forge_hello(hello);
  int client = connect_to(target);
  if (turn % 5 == 1)
    send(client, junk, sizeof junk, MSG_NOSIGNAL);
  else if (turn % 5 == 2 || turn % 5 == 3)
    send(client, hello, turn % 5 == 2 ? bytes / 2 : bytes, MSG_NOSIGNAL);
  else if (turn % 5 == 4)
    shutdown(client, SHUT_WR);
  return client;
}

/* Opens more connections than rank 0 has descriptors for. They stay open until the process ends. */
static void flood(const struct target *target) {
  for (int i = 0; my_rank == 1 && i < FLOOD_CONNECTIONS; i++)
    connect_without_token(target, i);
  job_barrier();
}

static void limit_descriptors(void) {
  if (my_rank == 0)
    CHECK_EQUAL(setrlimit(RLIMIT_NOFILE, &(struct rlimit){DESCRIPTOR_LIMIT, DESCRIPTOR_LIMIT}), 0);
}

/* A rank that had to wait for a silent connection to time out would miss this timeout. */
static ecclComm_t join_without_delay(ecclUniqueId id) {
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  config.timeoutMs = SANITIZED ? 0 : hello_timeout_ms() / 2;
  ecclComm_t comm;
  SUCCEEDS(ecclCommInitRankConfig(&comm, rank_count, id, my_rank, &config));
  return comm;
}

static void a_flood_at_the_root_does_no_harm(void) {
  limit_descriptors();
  ecclUniqueId id = shared_id();
  struct target root = shared_target(AF_INET);
  flood(&root);
  ecclComm_t comm = join_without_delay(id);
  exercise(comm);
  leave(comm);
}

/* Rank 0 makes a communicator of its own, so that it has listeners before any peer connects. */
static ecclComm_t open_listeners(void) {
  ecclComm_t own_comm = NULL;
  if (my_rank == 0)
    SUCCEEDS(ecclCommInitAll(&own_comm, 1));
  return own_comm;
}

static void flood_process_listener(int family, const char *transport) {
  limit_descriptors();
  set_variable("ECCL_TRANSPORT", transport);
  ecclComm_t own_comm = open_listeners();
  struct target listener = shared_target(family);
  flood(&listener);
  ecclComm_t comm = join_without_delay(shared_id());
  exercise(comm);
  flood(&listener);
  exercise(comm);
  SUCCEEDS(async_error(comm));
  leave_together(comm);
  leave(own_comm);
}

static void a_flood_at_a_tcp_listener_does_no_harm(void) {
  flood_process_listener(AF_INET, "tcp");
}

static void a_flood_at_a_unix_listener_does_no_harm(void) {
  flood_process_listener(AF_UNIX, "shm");
}

static void a_silent_connection_is_dropped(void) {
  ecclComm_t own_comm = open_listeners();
  struct target listener = shared_target(AF_UNIX);
  char byte;
  CHECK_EQUAL(recv(connect_to(&listener), &byte, 1, 0), 0);
  leave(own_comm);
}

static void an_evicted_peer_connects_again(void) {
  CHECK(connects_despite_evictions(3));
}

/* A busy process may dispatch its loop only 50 times a second. */
static void a_long_queue_takes_few_dispatches(void) {
  CHECK(dispatches_until_accepted(100) <= 5);
}

static void another_jobs_id_cannot_join(void) {
  ecclUniqueId id = shared_id();
  if (my_rank == 1)
    expect_init_failure(ecclRemoteError, "another job", 2, id_with_other_token(id), 1);
  ecclComm_t comm;
  SUCCEEDS(ecclCommInitRank(&comm, 2, id, my_rank));
  check_all_reduce(comm);
  leave(comm);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(a_flood_at_the_root_does_no_harm, .ranks = 4),
      CASE(a_flood_at_a_tcp_listener_does_no_harm, .ranks = 4),
      CASE(a_flood_at_a_unix_listener_does_no_harm, .ranks = 4),
      CASE(a_silent_connection_is_dropped, .ranks = 1),
      CASE(an_evicted_peer_connects_again, .ranks = 1),
      CASE(a_long_queue_takes_few_dispatches, .ranks = 1),
      CASE(another_jobs_id_cannot_join, .ranks = 2),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
