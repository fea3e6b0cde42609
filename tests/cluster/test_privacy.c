/* What the network between the three hosts of perf/hosts.sh can see and do, and start-up without
 * OpenSSL or zstd. That script must start this program. */
#include "cluster/helpers.h"
#include "cluster/internals.h"
#include "net/socket.h"
#include "net/tls.h"
#include "support/call.h"
#include "support/connections.h"
#include "support/hosts.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <stdatomic.h>
#include <unistd.h>

enum { READY = ARRIVED + 1, DONE, BLOCKED };

static const char token[] = "the-token-of-this-job";

/* ---- The library's calls of the system, which the linker redirects here ---- */

static const char *missing_library;
static atomic_int loads;
static atomic_long bytes_until_change = -1;
static _Thread_local bool blocks_in_send;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void *__real_dlopen(const char *name, int flags);
ssize_t __real_send(int socket, const void *data, size_t bytes, int flags);
ssize_t __real_sendmsg(int socket, const struct msghdr *message, int flags);

void *__wrap_dlopen(const char *name, int flags) {
  loads += strstr(name, "libssl") || strstr(name, "libzstd");
  return __real_dlopen(missing_library && strstr(name, missing_library) ? "absent.so" : name,
                       flags);
}

static ssize_t send_changed(int socket, const char *data, size_t bytes, int flags) {
  char *copy = memcpy(allocate(bytes), data, bytes);
  long offset = atomic_fetch_sub(&bytes_until_change, (long)bytes);
  if (offset >= 0 && offset < (long)bytes)
    copy[offset] ^= 0x10;
  ssize_t sent = __real_send(socket, copy, bytes, flags);
  free(copy);
  return sent;
}

static bool leaves_host(int socket) {
  struct socket_path path = socket_path(socket);
  return path.is_tcp && !path.is_local;
}

ssize_t __wrap_send(int socket, const void *data, size_t bytes, int flags) {
  if (bytes_until_change >= 0 && leaves_host(socket))
    return send_changed(socket, data, bytes, flags);
  return __real_send(socket, data, bytes, flags);
}

ssize_t __wrap_sendmsg(int socket, const struct msghdr *message, int flags) {
  if (blocks_in_send) {
    blocks_in_send = false;
    mark(BLOCKED);
    await_marks(DONE, 1);
  }
  if (bytes_until_change >= 0 && leaves_host(socket))
    return send_changed(socket, message->msg_iov->iov_base, message->msg_iov->iov_len, flags);
  return __real_sendmsg(socket, message, flags);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* ---- Listening ---- */

static char recording[4 * MIB];
static size_t recorded_bytes;

/* Rank 0 records its host's traffic in the kernel's buffer. */
static int start_recording(void) {
  int tap = my_rank ? -1 : socket(AF_PACKET, SOCK_DGRAM | SOCK_NONBLOCK, htons(ETH_P_ALL));
  CHECK(my_rank || tap >= 0);
  setsockopt(tap, SOL_SOCKET, SO_RCVBUF, &(int){sizeof recording}, sizeof(int));
  job_barrier();
  return tap;
}

/* Keeps the TCP payloads between hosts. Returns how many of them begin with a TLS handshake. */
static int stop_recording(int tap) {
  static unsigned char packet[1 << 16] __attribute__((aligned(8)));
  int handshakes = 0;
  for (ssize_t bytes; (bytes = recv(tap, packet, sizeof packet, 0)) > 0;) {
    const struct iphdr *ip = (const void *)packet;
    if (ip->version != 4 || ip->protocol != IPPROTO_TCP || ip->saddr == ip->daddr)
      continue;
    size_t start = 4 * ip->ihl + 4 * ((const struct tcphdr *)(packet + 4 * ip->ihl))->doff;
    CHECK(recorded_bytes + (size_t)bytes <= sizeof recording);
    handshakes += (size_t)bytes > start && tls_is_handshake(packet[start]);
    memcpy(recording + recorded_bytes, packet + start, (size_t)bytes - start);
    recorded_bytes += (size_t)bytes - start;
  }
  close(tap);
  return handshakes;
}

static bool was_seen(const void *data, size_t bytes) {
  return memmem(recording, recorded_bytes, data, bytes) != NULL;
}

static void check_recording(bool is_data_seen) {
  static const char message[] = "the weights of the model";
  char received[sizeof message];
  set_variable("ECCL_TOKEN", token);
  int tap = start_recording();
  ecclUniqueId id = shared_id();
  ecclComm_t comm;
  SUCCEEDS(ecclCommInitRank(&comm, rank_count, id, my_rank));
  SUCCEEDS(ecclBroadcast(message, received, sizeof message, ecclUint8, 0, comm, NULL));
  CHECK_CONTAINS(received, message);
  SUCCEEDS(ecclBarrier(comm, NULL));
  if (my_rank == 0) {
    struct secret secret = secret_of(id);
    struct key key = key_make(secret, token);
    /* Both directions of the start-up's connection and of the ranks' own. */
    CHECK(stop_recording(tap) >= 4);
    CHECK_EQUAL(was_seen(message, sizeof message), is_data_seen);
    CHECK(!was_seen(token, 8) && !was_seen(&secret, 8) && !was_seen(key_for_tls(&key), 8));
    for (int rank = 0; rank < rank_count; rank++)
      CHECK(!was_seen(key_of(comm, rank), 8));
  }
  leave_together(comm);
}

static void a_listener_learns_nothing(void) {
  enter_host(my_rank);
  check_recording(false);
}

static void without_encryption_it_still_learns_no_secret(void) {
  set_variable("ECCL_ENCRYPTION", "off");
  enter_host(my_rank);
  check_recording(true);
}

/* ---- Interfering ---- */

static void use_static_id(void) {
  enter_host(my_rank);
  set_variable("ECCL_COMM_ID", "10.77.0.1:4000");
  set_variable("ECCL_TOKEN", token);
}

/* Rank 0 plays a program that has the root's port, and that accepts every hello. */
static void a_false_root_is_not_joined_and_gets_no_secret(void) {
  use_static_id();
  if (my_rank == 1) {
    await_marks(READY, 1);
    set_variable("ECCL_TIMEOUT", "0.1");
    expect_init_failure(ecclTimeout, "rank 0 never arrived", 2, make_id(), 1);
    mark(DONE);
    return;
  }
  ecclUniqueId id = make_id();
  struct key key = key_make(secret_of(id), token);
  int listener = socket_listen_shared(false, 4000);
  int connections = 0;
  for (mark(READY); !marks(DONE); sleep_ms(1)) {
    int socket = accept(listener, NULL, NULL);
    if (socket < 0)
      continue;
    ssize_t bytes = recv(socket, recording + recorded_bytes, 4 * KIB, 0);
    recorded_bytes += bytes > 0 ? (size_t)bytes : 0;
    forge_acceptance(socket);
    close(socket);
    connections++;
  }
  SUCCEEDS(tls_load(&(struct error){0}));
  struct secret proof = key_for_same_user(&key);
  CHECK(connections >= 2);
  CHECK(!was_seen(token, 8) && !was_seen(key_for_tls(&key), 8) && !was_seen(proof.bytes + 8, 8));
}

/* Such a server completes a handshake with any client that does not insist on the key. */
static void a_certificate_is_no_substitute_for_the_key(void) {
  use_static_id();
  if (my_rank == 1) {
    await_marks(READY, 1);
    set_variable("ECCL_TIMEOUT", "0.1");
    expect_init_failure(ecclTimeout, "another program's listener", 2, make_id(), 1);
    mark(DONE);
    return;
  }
  run_here("cd /run; openssl req -x509 -newkey ed25519 -nodes -subj /CN=eccl -keyout key -out cert "
           "2>/dev/null; openssl s_server -accept 4000 -key key -cert cert -rev >log 2>&1 &\n"
           "echo $! >pid; until ss -Hltn | grep -q :4000; do kill -0 $!; done");
  mark(READY);
  await_marks(DONE, 1);
  run_here("kill $(cat /run/pid); ! grep 'CONNECTION ESTABLISHED' /run/log");
}

/* Rank 1 changes one byte of what it sends, from the first handshake to the last sum. */
static void a_changed_byte_is_never_data(void) {
  enter_host(my_rank);
  /* A changed length leaves the reader waiting for bytes that never come. */
  set_variable("ECCL_TIMEOUT", "1");
  int errors = 0;
  for (long offset = 20; offset < 60000; offset += offset / (SANITIZED ? 1 : 3) + 101) {
    describe("offset %ld", offset);
    ecclUniqueId id = shared_id();
    bytes_until_change = my_rank == 1 ? offset : -1;
    ecclComm_t comm = NULL;
    ecclResult_t result = ecclCommInitRank(&comm, rank_count, id, my_rank);
    if (comm) {
      struct call call = sum_of(20000);
      call_prepare(&call, comm);
      result = call_issue(&call, NULL);
      result ? call_release(&call) : call_verify(&call);
    }
    errors += result != ecclSuccess;
    job_barrier();
    bytes_until_change = -1;
    SUCCEEDS(ecclCommAbort(comm));
  }
  CHECK(my_rank != 0 || errors >= 3);
}

/* ---- Tokens and settings ---- */

static void the_id_alone_is_not_enough(void) {
  enter_host(my_rank);
  set_variable("ECCL_TOKEN", token);
  ecclUniqueId id = shared_id();
  static const char *const wrong[] = {NULL, "the-token-of-this-joB"};
  for (size_t i = 0; my_rank == 1 && i < LENGTH(wrong); i++) {
    set_variable("ECCL_TOKEN", wrong[i]);
    expect_init_failure(ecclRemoteError, "another ECCL_TOKEN", 2, id, 1);
  }
  set_variable("ECCL_TOKEN", token);
  ecclComm_t comm;
  SUCCEEDS(ecclCommInitRank(&comm, rank_count, id, my_rank));
  check_all_reduce(comm);
  leave_together(comm);
}

static void a_short_token_is_refused(void) {
  enter_host(my_rank / 2);
  set_variable("ECCL_TOKEN", "15-characters..");
  expect_init_failure(ecclInvalidUsage, "at least 16 characters", 3, shared_id(), my_rank);
}

static void ranks_must_agree_on_encryption(void) {
  enter_host(my_rank / 2);
  set_variable("ECCL_ENCRYPTION", my_rank == 2 ? " Off" : NULL);
  expect_init_failure(ecclInvalidUsage, "differ in ECCL_ENCRYPTION", 3, shared_id(), my_rank);
}

/* The two communicators must not share a connection. */
static void one_communicator_may_go_without_encryption(void) {
  enter_host(my_rank);
  set_variable("ECCL_ENCRYPTION", "off");
  ecclComm_t plain = join();
  exercise(plain);
  set_variable("ECCL_ENCRYPTION", NULL);
  check_recording(false);
  exercise(plain);
  leave_together(plain);
}

/* ---- Libraries ---- */

static void expect_lack_of_openssl(ecclUniqueId id) {
  ecclComm_t comm;
  CHECK(ecclCommInitRank(&comm, rank_count, id, my_rank) != ecclSuccess);
  CHECK_CONTAINS(ecclGetLastError(NULL), "OpenSSL 1.1.1 or later");
}

static void all_learn_that_a_rank_lacks_openssl(void) {
  enter_host(my_rank);
  missing_library = my_rank == 2 ? "libssl" : NULL;
  expect_lack_of_openssl(shared_id());
}

static void all_learn_that_the_root_lacks_openssl(void) {
  use_static_id();
  missing_library = my_rank == 0 ? "libssl" : NULL;
  expect_lack_of_openssl(make_id());
}

static void one_host_loads_neither_library(void) {
  static const char *const comm_ids[] = {NULL, "localhost:4000", "10.77.0.1:4000",
                                         "[fd77::1]:4000"};
  enter_host(0);
  set_variable("ECCL_TOKEN", token);
  set_variable("ECCL_ENCRYPTION", my_rank ? "on" : "off");
  for (size_t i = 0; i < 2 * LENGTH(comm_ids); i++) {
    set_variable("ECCL_TRANSPORT", i % 2 ? "tcp" : NULL);
    set_variable("ECCL_COMM_ID", comm_ids[i / 2]);
    ecclComm_t comm = join();
    exercise(comm);
    leave_together(comm);
  }
  CHECK_EQUAL(loads, 0);
}

static void without_zstd_values_travel_plain(void) {
  enter_host(my_rank);
  run_here("tc qdisc add dev eth0 root tbf rate 400mbit burst 64kb latency 50ms");
  missing_library = my_rank == 1 ? "libzstd" : NULL;
  ecclComm_t comm = join();
  long long before = bytes_sent_by_host();
  call_run((struct call){ALL_REDUCE, ecclFloat32, ecclSum, .count = MIB}, comm);
  job_barrier();
  CHECK(bytes_sent_by_host() - before > (long long)(4 * MIB));
  leave_together(comm);
}

/* The program's OpenSSL cleans up at exit before ECCL's destructor runs. */
static void a_program_that_uses_openssl_too_exits_in_good_order(void) {
  enter_host(my_rank);
  int (*initialise)(uint64_t options, const void *settings) = NULL;
  void *library = __real_dlopen("libssl.so", RTLD_NOW);
  CHECK(library);
  *(void **)&initialise = dlsym(library, "OPENSSL_init_ssl");
  CHECK(initialise && initialise(0, NULL));
  static ecclComm_t comm;
  comm = join();
  check_all_reduce(comm);
  if (my_rank == 1)
    return;
  RETURNS(ecclRemoteError, ecclBarrier(comm, NULL));
  CHECK_CONTAINS(ecclGetLastError(comm), "has left: it destroyed the communicator or exited");
  leave(comm);
}

static void keys_change_during_a_job(void) {
  enter_host(my_rank);
  tls_records_per_key = 5;
  ecclComm_t comm = join();
  exercise(comm);
  call_run(sum_of(MIB), comm);
  leave_together(comm);
}

/* ---- The lock ---- */

static void *sum_with_blocked_send(void *pair) {
  blocks_in_send = true;
  call_run(sum_of(100000), pair);
  return NULL;
}

static void a_system_call_holds_up_no_other_connection(void) {
  enter_host(my_rank);
  ecclComm_t comm = join();
  ecclComm_t pairs[3] = {0};
  for (int peer = 0; peer < rank_count; peer++) {
    if ((peer == 0) != (my_rank == 0)) {
      SUCCEEDS(ecclCommPair(comm, peer, &pairs[peer]));
      call_run(sum_of(1), pairs[peer]);
    }
  }
  if (my_rank == 0) {
    pthread_t thread = start_thread(sum_with_blocked_send, pairs[1]);
    await_marks(BLOCKED, 1);
    call_run(sum_of(100000), pairs[2]);
    mark(DONE);
    await_thread(thread);
  } else {
    call_run(sum_of(100000), pairs[0]);
  }
  leave_together(comm);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(a_listener_learns_nothing, .ranks = 2),
      CASE(without_encryption_it_still_learns_no_secret, .ranks = 2),
      CASE(a_false_root_is_not_joined_and_gets_no_secret, .ranks = 2),
      CASE(a_certificate_is_no_substitute_for_the_key, .ranks = 2),
      CASE(a_changed_byte_is_never_data, .ranks = 2),
      CASE(the_id_alone_is_not_enough, .ranks = 2),
      CASE(a_short_token_is_refused, .ranks = 3),
      CASE(ranks_must_agree_on_encryption, .ranks = 3),
      CASE(one_communicator_may_go_without_encryption, .ranks = 2),
      CASE(all_learn_that_a_rank_lacks_openssl, .ranks = 3),
      CASE(all_learn_that_the_root_lacks_openssl, .ranks = 3),
      CASE(one_host_loads_neither_library, .ranks = 3),
      CASE(without_zstd_values_travel_plain, .ranks = 2),
      CASE(a_program_that_uses_openssl_too_exits_in_good_order, .ranks = 2),
      CASE(keys_change_during_a_job, .ranks = 3),
      CASE(a_system_call_holds_up_no_other_connection, .ranks = 3),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
