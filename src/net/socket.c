#include "net/socket.h"

#include "base/system.h"

#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#define IPV4_OFFSET 12
/* Gives up on an address that swallows packets after about 15 s. */
#define CONNECT_RETRIES 3

union socket_address {
  struct sockaddr any;
  struct sockaddr_in ipv4;
  struct sockaddr_in6 ipv6;
  struct sockaddr_un local;
};

static struct address address_from_ipv4(uint32_t network_order) {
  struct address address = {.bytes = {[10] = 0xff, [11] = 0xff}};
  memcpy(address.bytes + IPV4_OFFSET, &network_order, sizeof network_order);
  return address;
}

bool address_from_socket(const struct sockaddr *any, struct address *address) {
  if (any->sa_family == AF_INET) {
    *address = address_from_ipv4(((const struct sockaddr_in *)(const void *)any)->sin_addr.s_addr);
    return true;
  }
  if (any->sa_family != AF_INET6)
    return false;
  const struct in6_addr *ipv6 = &((const struct sockaddr_in6 *)(const void *)any)->sin6_addr;
  memcpy(address->bytes, ipv6, sizeof address->bytes);
  /* A link-local address needs a scope that only this host knows. */
  return !IN6_IS_ADDR_LINKLOCAL(ipv6);
}

struct address address_loopback(void) {
  return address_from_ipv4(htonl(INADDR_LOOPBACK));
}

static bool is_ipv4(const struct address *address) {
  return memcmp(address->bytes, address_from_ipv4(0).bytes, IPV4_OFFSET) == 0;
}

bool address_is_loopback(const struct address *address) {
  return is_ipv4(address) ? address->bytes[IPV4_OFFSET] == IN_LOOPBACKNET
                          : memcmp(address->bytes, &in6addr_loopback, sizeof address->bytes) == 0;
}

const char *address_text(const struct address *address, char text[ADDRESS_TEXT_SIZE]) {
  return is_ipv4(address)
             ? inet_ntop(AF_INET, address->bytes + IPV4_OFFSET, text, ADDRESS_TEXT_SIZE)
             : inet_ntop(AF_INET6, address->bytes, text, ADDRESS_TEXT_SIZE);
}

static socklen_t internet_address(const struct address *address, uint16_t port,
                                  union socket_address *result) {
  if (is_ipv4(address)) {
    result->ipv4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
    memcpy(&result->ipv4.sin_addr, address->bytes + IPV4_OFFSET, sizeof result->ipv4.sin_addr);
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
  /* IPv4 keeps the ICMP error of a connection attempt unasked. See socket_was_rejected_by_icmp. */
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

bool socket_would_block(void) {
  return errno == EAGAIN || errno == EINTR;
}

bool socket_lacks_resources(void) {
  return errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS;
}
