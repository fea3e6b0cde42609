#include "net/socket.h"

#include "base/system.h"

#include <errno.h>
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <linux/sockios.h>
#include <linux/tcp.h>

/* The kernel's delays between SYNs double. A caller that starts afresh finds an outage's end
 * sooner.
 */
#define CONNECT_RETRIES 1
/* From Linux 6.15 on, this option bounds the delay between retransmissions. */
#define RTO_MAX_MS_OPTION 44

#define PEER_PREFIX "eccl-"

union socket_address {
  struct sockaddr any;
  struct sockaddr_in ipv4;
  struct sockaddr_in6 ipv6;
  struct sockaddr_un local;
};

static socklen_t internet_address(const struct address *address, uint16_t port,
                                  union socket_address *result) {
  if (address_is_ipv4(address)) {
    result->ipv4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
    memcpy(&result->ipv4.sin_addr, address->bytes + ADDRESS_IPV4_OFFSET,
           sizeof result->ipv4.sin_addr);
    return sizeof result->ipv4;
  }
  result->ipv6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port)};
  memcpy(&result->ipv6.sin6_addr, address->bytes, sizeof address->bytes);
  return sizeof result->ipv6;
}

static socklen_t abstract_address(const char *prefix, uint64_t name, union socket_address *result) {
  result->local = (struct sockaddr_un){.sun_family = AF_UNIX};
  int length = snprintf(result->local.sun_path + 1, sizeof result->local.sun_path - 1,
                        "%s%016" PRIx64, prefix, name);
  return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

static void set_option(int descriptor, int level, int option, int value) {
  setsockopt(descriptor, level, option, &value, sizeof value);
}

/* Accepted sockets inherit the options of their listener. */
static int open_socket(int family) {
  int descriptor = descriptor_own(socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (descriptor >= 0 && family != AF_UNIX) {
    set_option(descriptor, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(descriptor, SOL_SOCKET, SO_REUSEADDR, 1);
  }
  if (descriptor >= 0 && family == AF_INET6)
    set_option(descriptor, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  return descriptor;
}

static int listen_at(const union socket_address *address, socklen_t length, bool shares_port) {
  int descriptor = open_socket(address->any.sa_family);
  if (descriptor >= 0 && shares_port)
    set_option(descriptor, SOL_SOCKET, SO_REUSEPORT, 1);
  if (descriptor >= 0 &&
      (bind(descriptor, &address->any, length) < 0 || listen(descriptor, INT_MAX) < 0))
    descriptor_close(&descriptor);
  return descriptor;
}

static int connect_to(const union socket_address *address, socklen_t length) {
  int descriptor = open_socket(address->any.sa_family);
  if (descriptor >= 0 && address->any.sa_family != AF_UNIX)
    set_option(descriptor, IPPROTO_TCP, TCP_SYNCNT, CONNECT_RETRIES);
  /* socket_was_rejected_by_icmp needs the ICMP error, which only IPv4 keeps by default. */
  if (descriptor >= 0 && address->any.sa_family == AF_INET6)
    set_option(descriptor, IPPROTO_IPV6, IPV6_RECVERR, 1);
  if (descriptor >= 0 && connect(descriptor, &address->any, length) < 0 && errno != EINPROGRESS)
    descriptor_close(&descriptor);
  return descriptor;
}

static int listen_on_port(bool loopback_only, uint16_t port, bool shares_port) {
  union socket_address address;
  struct address wanted = loopback_only ? address_loopback() : (struct address){{0}};
  int descriptor = listen_at(&address, internet_address(&wanted, port, &address), shares_port);
  if (descriptor >= 0 || loopback_only || errno == EADDRINUSE)
    return descriptor;
  struct address without_ipv6 = address_from_ipv4(INADDR_ANY);
  return listen_at(&address, internet_address(&without_ipv6, port, &address), shares_port);
}

ecclResult_t socket_listen_tcp(bool loopback_only, struct port_range range, int *listen_socket,
                               uint16_t *port, struct error *error) {
  int candidate = range.first;
  while ((*listen_socket = listen_on_port(loopback_only, (uint16_t)candidate, false)) < 0) {
    if (errno != EADDRINUSE || !range.first)
      return error_system(error, "cannot listen for TCP connections");
    if (++candidate > range.last)
      return error_set(error, ecclSystemError, "every port of ECCL_PORT_RANGE=%d-%d is in use",
                       range.first, range.last);
  }
  union socket_address bound = {0};
  socklen_t length = sizeof bound;
  getsockname(*listen_socket, &bound.any, &length);
  *port = ntohs(bound.any.sa_family == AF_INET ? bound.ipv4.sin_port : bound.ipv6.sin6_port);
  return ecclSuccess;
}

int socket_listen_shared(bool loopback_only, uint16_t port) {
  return listen_on_port(loopback_only, port, true);
}

int socket_listen_again(int listen_socket, bool loopback_only, uint16_t port) {
  set_option(listen_socket, SOL_SOCKET, SO_REUSEPORT, 1);
  return listen_on_port(loopback_only, port, true);
}

int socket_listen_unix(uint64_t name) {
  union socket_address address;
  return listen_at(&address, abstract_address(PEER_PREFIX, name, &address), false);
}

int socket_listen_status(uint64_t name) {
  union socket_address address;
  return listen_at(&address, abstract_address(STATUS_SOCKET_PREFIX, name, &address), false);
}

int socket_connect_status(uint64_t name) {
  union socket_address target;
  return connect_to(&target, abstract_address(STATUS_SOCKET_PREFIX, name, &target));
}

int socket_accept(int listen_socket) {
  return descriptor_own(accept4(listen_socket, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
}

int socket_connect_tcp(const struct address *address, uint16_t port) {
  union socket_address target;
  return connect_to(&target, internet_address(address, port, &target));
}

int socket_connect_unix(uint64_t name) {
  union socket_address target;
  return connect_to(&target, abstract_address(PEER_PREFIX, name, &target));
}

/* The name is asked for first, so that a failure between the two calls is not missed. */
bool socket_connected(int descriptor) {
  union socket_address peer;
  if (getpeername(descriptor, &peer.any, &(socklen_t){sizeof peer}) == 0)
    return true;
  int failure = 0;
  if (getsockopt(descriptor, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure}) == 0)
    errno = failure ? failure : EAGAIN;
  return false;
}

bool socket_was_rejected_by_icmp(int descriptor) {
  int saved_errno = errno;
  bool has_icmp_error = recv(descriptor, NULL, 0, MSG_ERRQUEUE) >= 0;
  errno = saved_errno;
  return has_icmp_error;
}

void socket_ignore_icmp(int descriptor) {
  set_option(descriptor, IPPROTO_IPV6, IPV6_RECVERR, 0);
}

void socket_keep_alive(int descriptor, int seconds) {
  set_option(descriptor, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(descriptor, IPPROTO_TCP, TCP_KEEPIDLE, seconds);
  set_option(descriptor, IPPROTO_TCP, TCP_KEEPINTVL, seconds);
  set_option(descriptor, IPPROTO_TCP, TCP_USER_TIMEOUT, INT_MAX);
  set_option(descriptor, IPPROTO_TCP, RTO_MAX_MS_OPTION, 1000 * seconds);
}

static bool read_end(const union socket_address *name, struct socket_end *end) {
  end->port = ntohs(name->any.sa_family == AF_INET ? name->ipv4.sin_port : name->ipv6.sin6_port);
  return address_from_socket(&name->any, &end->address);
}

/* A connection to one of the host's own addresses comes from that same address. */
struct socket_path socket_path(int descriptor) {
  union socket_address own = {0};
  union socket_address peer = {0};
  getsockname(descriptor, &own.any, &(socklen_t){sizeof own});
  getpeername(descriptor, &peer.any, &(socklen_t){sizeof peer});
  struct socket_path path = {.is_tcp = true};
  if (!read_end(&own, &path.own) || !read_end(&peer, &path.peer))
    return (struct socket_path){.is_local = own.any.sa_family == AF_UNIX};
  path.is_local = address_is_loopback(&path.peer.address) ||
                  address_is_among(&path.peer.address, &path.own.address, 1);
  return path;
}

bool socket_statistics(int descriptor, struct socket_statistics *statistics) {
  struct tcp_info info = {0};
  getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
  *statistics = (struct socket_statistics){
      .segments_received = info.tcpi_segs_in,
      .awaits_answer = info.tcpi_unacked || info.tcpi_probes,
      .has_queue = info.tcpi_notsent_bytes > 0,
      .bytes_acknowledged = info.tcpi_bytes_acked,
      .peer_limited_us = info.tcpi_rwnd_limited,
      .buffer_limited_us = info.tcpi_sndbuf_limited,
      .round_trip_us = info.tcpi_min_rtt == UINT32_MAX ? 0 : info.tcpi_min_rtt,
      .queueing_us = info.tcpi_rtt > info.tcpi_min_rtt ? info.tcpi_rtt - info.tcpi_min_rtt : 0,
      .delivery_rate = info.tcpi_delivery_rate};
  return info.tcpi_segs_in > 0; /* sandboxes leave it 0 */
}

size_t socket_queued_bytes(int descriptor) {
  int bytes = 0;
  ioctl(descriptor, SIOCOUTQ, &bytes);
  return (size_t)bytes;
}

bool socket_send_short(int descriptor, const void *message, size_t bytes) {
  return send(descriptor, message, bytes, MSG_NOSIGNAL) > 0;
}

bool socket_receive_short(int descriptor, void *message, size_t bytes, size_t *received) {
  ssize_t got = recv(descriptor, (char *)message + *received, bytes - *received, 0);
  if (got == 0)
    errno = ECONNRESET;
  if (got <= 0)
    return socket_would_block();
  *received += (size_t)got;
  return true;
}

bool socket_peek(int descriptor, unsigned char *byte) {
  ssize_t got = recv(descriptor, byte, 1, MSG_PEEK);
  if (got == 0)
    errno = ECONNRESET;
  return got > 0;
}

bool socket_would_block(void) {
  return errno == EAGAIN || errno == EINTR;
}

bool socket_lacks_resources(void) {
  return errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS;
}
