#include "cluster/helpers.h"

#include "net/socket.h"

#include <netinet/in.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum { MAX_DESCRIPTORS = 1024 };

struct log_watch {
  int log;
  void (*arrived)(void);
};

void mark_arrival(void) {
  mark(ARRIVED);
}

static int watch_log(void *argument) {
  struct log_watch *log_watch = argument;
  char text[8 * KIB] = "";
  CHECK(pread(log_watch->log, text, sizeof text - 1, 0) >= 0);
  if (log_watch->arrived && strstr(text, "has arrived")) {
    log_watch->arrived();
    log_watch->arrived = NULL;
  }
  return 0;
}

ecclResult_t join_with_callback(ecclComm_t *comm, int ranks, ecclUniqueId id, int rank,
                                void (*arrived)(void)) {
  static struct log_watch log_watch;
  log_watch = (struct log_watch){memfd_create("log", MFD_CLOEXEC), arrived};
  CHECK(log_watch.log >= 0);
  set_variable("ECCL_DEBUG", "trace");
  set_number("ECCL_DEBUG_FILE", "/proc/self/fd/", log_watch.log);
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  config.idle = watch_log;
  config.idleArg = &log_watch;
  ecclResult_t result = ecclCommInitRankConfig(comm, ranks, id, rank, &config);
  watch_log(&log_watch);
  return result;
}

void expect_init_failure(ecclResult_t expected, const char *text, int ranks, ecclUniqueId id,
                         int rank) {
  ecclComm_t comm;
  RETURNS(expected, ecclCommInitRank(&comm, ranks, id, rank));
  CHECK_CONTAINS(ecclGetLastError(NULL), text);
  CHECK(comm == NULL);
}

void check_all_reduce(ecclComm_t comm) {
  int value;
  int ranks;
  SUCCEEDS(ecclCommUserRank(comm, &value));
  SUCCEEDS(ecclCommCount(comm, &ranks));
  SUCCEEDS(ecclAllReduce(&value, &value, 1, ecclInt32, ecclSum, comm, NULL));
  CHECK_EQUAL(value, ranks * (ranks - 1) / 2);
}

int port_of(int socket) {
  struct sockaddr_in6 address = {0};
  socklen_t length = sizeof address;
  CHECK_EQUAL(getsockname(socket, (struct sockaddr *)&address, &length), 0);
  return address.sin6_family == AF_UNIX ? 0 : ntohs(address.sin6_port);
}

int reserve_port(void) {
  int port = 0;
  if (my_rank == 0) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int holder = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    CHECK_EQUAL(bind(holder, (struct sockaddr *)&address, sizeof address), 0);
    CHECK_EQUAL(setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)), 0);
    port = port_of(holder);
  }
  job_broadcast(&port, sizeof port);
  return port;
}

void set_number(const char *name, const char *prefix, int number) {
  char value[128];
  snprintf(value, sizeof value, "%s%d", prefix, number);
  set_variable(name, value);
}

ecclUniqueId make_id(void) {
  ecclUniqueId id;
  SUCCEEDS(ecclGetUniqueId(&id));
  return id;
}

void set_comm_id(void) {
  set_number("ECCL_COMM_ID", "127.0.0.1:", reserve_port());
}

void change_variables(const char *assignments, bool sets) {
  char name[64];
  char value[64];
  for (int used; sscanf(assignments, " %63[^=]=%63s%n", name, value, &used) == 2;
       assignments += used)
    set_variable(name, sets ? value : NULL);
}

static bool is_listening(int descriptor) {
  int listens = 0;
  socklen_t length = sizeof listens;
  getsockopt(descriptor, SOL_SOCKET, SO_ACCEPTCONN, &listens, &length);
  return listens;
}

static bool is_for_status(int descriptor) {
  static const char prefix[] = "\0" STATUS_SOCKET_PREFIX;
  struct sockaddr_un address = {0};
  socklen_t length = sizeof address;
  CHECK_EQUAL(getsockname(descriptor, (struct sockaddr *)&address, &length), 0);
  return address.sun_family == AF_UNIX && memcmp(address.sun_path, prefix, sizeof prefix - 1) == 0;
}

int find_listeners(int *listeners, int capacity) {
  int count = 0;
  for (int descriptor = STDERR_FILENO + 1; descriptor < MAX_DESCRIPTORS; descriptor++) {
    if (is_listening(descriptor) && !is_for_status(descriptor)) {
      CHECK(count < capacity);
      listeners[count++] = descriptor;
    }
  }
  return count;
}

int count_sockets(void) {
  int count = 0;
  struct stat status;
  for (int descriptor = STDERR_FILENO + 1; descriptor < MAX_DESCRIPTORS; descriptor++)
    count += fstat(descriptor, &status) == 0 && S_ISSOCK(status.st_mode);
  return count;
}
