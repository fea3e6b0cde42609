#include "net/socket.h"

#include "base/system.h"

#include <errno.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

/* With this many SYN retries, connecting to an address that drops packets fails after 15 s. */
#define CONNECT_RETRIES 3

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

static socklen_t abstract_address(uint64_t name, union socket_address *result) {
  result->local = (struct sockaddr_un){.sun_family = AF_UNIX};
  int length = snprintf(result->local.sun_path + 1, sizeof result->local.sun_path - 1,
                        "eccl-%016" PRIx64, name);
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
    set_option(descriptor, IPPROTO_TCP, TCP_SYNCNT, CONNECT_RETRIES);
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
  return listen_at(&address, abstract_address(name, &address), false);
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
  return connect_to(&target, abstract_address(name, &target));
}

bool socket_connected(int descriptor) {
  int failure = 0;
  socklen_t length = sizeof failure;
  if (getsockopt(descriptor, SOL_SOCKET, SO_ERROR, &failure, &length) < 0)
    return false;
  errno = failure;
  return failure == 0;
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

bool socket_peer_address(int descriptor, struct address *address) {
  union socket_address peer = {0};
  socklen_t length = sizeof peer;
  return getpeername(descriptor, &peer.any, &length) == 0 &&
         address_from_socket(&peer.any, address);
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

bool socket_would_block(void) {
  return errno == EAGAIN || errno == EINTR;
}

bool socket_lacks_resources(void) {
  return errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS;
}
