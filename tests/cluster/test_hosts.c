/* Jobs on the three hosts of perf/hosts.sh, which must start this program. Each case changes the
 * hosts' networks, so it needs a run of its own. */
#include "cluster/helpers.h"
#include "support/call.h"
#include "support/hosts.h"

#include <sched.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <unistd.h>

enum { HOSTS = 3 };

static int host;

static void enter_own_host(void) {
  host = my_rank % HOSTS;
  enter_host(host);
}

/* Runs lines of `ip` commands once on each host. */
__attribute__((format(printf, 1, 2))) static void configure(const char *format, ...) {
  if (my_rank < HOSTS) {
    FILE *ip = popen("ip -batch -", "w");
    CHECK(ip);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(ip, format, arguments);
    va_end(arguments);
    CHECK_EQUAL(pclose(ip), 0);
  }
  job_barrier();
}

static void add_bridge(const char *name, const char *address) {
  configure("link add name %s up type bridge\naddress add %s dev %s\n", name, address, name);
}

/* Only this process sees the new file. */
static void replace_file(const char *path, const char *text) {
  char source[] = "/run/fileXXXXXX";
  int file = mkstemp(source);
  CHECK(file >= 0 && write(file, text, strlen(text)) == (ssize_t)strlen(text));
  close(file);
  CHECK_EQUAL(unshare(CLONE_NEWNS), 0);
  CHECK_EQUAL(mount(source, path, "", MS_BIND, NULL), 0);
}

static void set_host_name(const char *name) {
  CHECK_EQUAL(unshare(CLONE_NEWUTS), 0);
  CHECK_EQUAL(sethostname(name, strlen(name)), 0);
}

/* The timeout is less than the kernel takes to give up on one address. */
static void run_job(void) {
  set_variable("ECCL_TIMEOUT", "12");
  ecclComm_t comm = join();
  exercise(comm);
  leave_together(comm);
}

static void run_job_from_environment(const char *comm_id) {
  set_variable("ECCL_COMM_ID", comm_id);
  set_number("RANK", "", my_rank);
  set_number("WORLD_SIZE", "", rank_count);
  ecclComm_t comm;
  RETURNS(ecclInvalidUsage, ecclCommInitFromEnv(&comm, NULL));
  CHECK_CONTAINS(ecclGetLastError(NULL), "export ECCL_TOKEN=");
  char too_long[600] = "";
  memset(too_long, 'x', sizeof too_long - 1);
  set_variable("ECCL_TOKEN", too_long);
  RETURNS(ecclInvalidArgument, ecclCommInitFromEnv(&comm, NULL));
  CHECK_CONTAINS(ecclGetLastError(NULL), "ECCL_TOKEN is longer");
  set_variable("ECCL_TOKEN", "a-secret-of-the-job");
  SUCCEEDS(ecclCommInitFromEnv(&comm, NULL));
  exercise(comm);
  leave_together(comm);
}

static void run_job_with_neighbours(int neighbours) {
  int log = memfd_create("log", MFD_CLOEXEC);
  set_variable("ECCL_DEBUG", "info");
  set_number("ECCL_DEBUG_FILE", "/proc/self/fd/", log);
  run_job();
  char text[16 * KIB] = "";
  char expected[64];
  CHECK(pread(log, text, sizeof text - 1, 0) > 0);
  snprintf(expected, sizeof expected, "%d of its peers over tcp", rank_count - 1 - neighbours);
  CHECK_CONTAINS(text, expected);
  CHECK_CONTAINS(text, "runs all_reduce of");
}

static void one_host_name_shares_no_memory(void) {
  enter_own_host();
  set_host_name("twin");
  run_job_with_neighbours(1);
}

static void containers_in_one_network_share_memory(void) {
  enter_own_host();
  set_host_name(my_rank < HOSTS ? "first" : "second");
  CHECK_EQUAL(unshare(CLONE_NEWIPC | CLONE_NEWNS), 0);
  CHECK_EQUAL(mount("own", "/dev/shm", "tmpfs", 0, NULL), 0);
  run_job_with_neighbours(1);
}

/* As with machines restored from one snapshot, the kernel shows no difference between them. */
static void hosts_that_look_alike_are_told_apart(void) {
  enter_own_host();
  CHECK_EQUAL(unshare(CLONE_NEWNS), 0);
  CHECK_EQUAL(mount("empty", "/proc/self/ns", "tmpfs", 0, NULL), 0);
  run_job_with_neighbours(1);
}

static void only_ipv6(void) {
  enter_own_host();
  configure("address del 10.77.0.%d/24 dev eth0\n", host + 1);
  run_job();
  run_job_from_environment("[fd77::1]:4000");
}

static void ipv6_alone_on_one_host(void) {
  enter_own_host();
  /* More IPv4 addresses than an id has room for. */
  for (int i = 0; i < 24; i++)
    configure("address add 10.78.%d.%d/24 dev eth0\n", i, host + 1);
  configure("%s", host == 1 ? "address flush dev eth0 to 10.0.0.0/8\n" : "");
  run_job();
}

/* With one port range, the wrong address leads to a listener of the same job on the wrong host. */
static void the_same_bridge_address_on_every_host(void) {
  enter_own_host();
  add_bridge("docker0", "172.17.0.1/16");
  run_job();
  /* This bridge has no telling name and holds the only IPv4 address, so it is tried first. */
  add_bridge("inner", "172.18.0.1/16");
  configure("address del 10.77.0.%d/24 dev eth0\n", host + 1);
  set_variable("ECCL_PORT_RANGE", "4000-4002");
  run_job();
}

static void addresses_that_drop_packets(void) {
  enter_own_host();
  for (int peer = 0; peer < HOSTS; peer++)
    configure("neighbour replace 10.77.0.%d lladdr 02:00:00:00:00:01 dev eth0\n", peer + 1);
  double start = seconds_now();
  run_job();
  if (my_rank == 0)
    fprintf(stderr, "the job took %.2f s\n", seconds_now() - start);
}

static void a_name_that_resolves_to_loopback(void) {
  enter_own_host();
  set_host_name(host == 0 ? "head" : "worker");
  replace_file("/etc/hosts", host == 0 ? "127.0.1.1 head\n" : "127.0.1.1 worker\n10.77.0.1 head\n");
  run_job();
  run_job_from_environment("head:4000");
  /* Now rank 0 alone resolves the name, and passes the id on. */
  run_job();
}

static void the_interface_can_be_chosen(void) {
  static const char *const good[] = {"eth", "=eth0", "^inner,lo", "^=inner", "ib,eth"};
  enter_own_host();
  add_bridge("inner", "172.18.0.1/16");
  for (size_t i = 0; i < LENGTH(good); i++) {
    set_variable("ECCL_SOCKET_IFNAME", good[i]);
    run_job();
  }
  set_variable("ECCL_SOCKET_IFNAME", "=eth");
  ecclUniqueId id;
  RETURNS(ecclInvalidArgument, ecclGetUniqueId(&id));
  CHECK_CONTAINS(ecclGetLastError(NULL), "eth0");

  static const char *const unshared[][2] = {{"inner", "172.18.0.1"}, {"lo", "only loopback"}};
  for (size_t i = 0; i < LENGTH(unshared); i++) {
    set_variable("ECCL_SOCKET_IFNAME", unshared[i][0]);
    id = shared_id();
    if (my_rank != 0)
      expect_init_failure(ecclRemoteError, unshared[i][1], rank_count, id, my_rank);
    job_barrier();
  }
}

static void every_listener_keeps_to_the_port_range(void) {
  enter_own_host();
  set_variable("ECCL_PORT_RANGE", "4000-4002");
  ecclComm_t comm = join();
  int listeners[2];
  CHECK_EQUAL(find_listeners(listeners, 2), 2);
  int port = port_of(listeners[0]) + port_of(listeners[1]); /* one is a Unix socket */
  CHECK(port >= 4000 && port <= 4002);
  exercise(comm);
  leave_together(comm);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(one_host_name_shares_no_memory, .ranks = 6),
      CASE(containers_in_one_network_share_memory, .ranks = 6),
      CASE(hosts_that_look_alike_are_told_apart, .ranks = 6),
      CASE(only_ipv6, .ranks = 4),
      CASE(ipv6_alone_on_one_host, .ranks = 3),
      CASE(the_same_bridge_address_on_every_host, .ranks = 6),
      CASE(addresses_that_drop_packets, .ranks = 6),
      CASE(a_name_that_resolves_to_loopback, .ranks = 4),
      CASE(the_interface_can_be_chosen, .ranks = 3),
      CASE(every_listener_keeps_to_the_port_range, .ranks = 6),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
