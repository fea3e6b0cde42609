#include "topology/address.h"

#include <arpa/inet.h>
#include <string.h>

struct address address_from_ipv4(uint32_t network_order) {
  struct address address = {.bytes = {[10] = 0xff, [11] = 0xff}};
  memcpy(address.bytes + ADDRESS_IPV4_OFFSET, &network_order, sizeof network_order);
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

bool address_is_ipv4(const struct address *address) {
  return memcmp(address->bytes, address_from_ipv4(0).bytes, ADDRESS_IPV4_OFFSET) == 0;
}

bool address_is_loopback(const struct address *address) {
  return address_is_ipv4(address)
             ? address->bytes[ADDRESS_IPV4_OFFSET] == IN_LOOPBACKNET
             : memcmp(address->bytes, &in6addr_loopback, sizeof address->bytes) == 0;
}

const char *address_text(const struct address *address, char text[ADDRESS_TEXT_SIZE]) {
  return address_is_ipv4(address)
             ? inet_ntop(AF_INET, address->bytes + ADDRESS_IPV4_OFFSET, text, ADDRESS_TEXT_SIZE)
             : inet_ntop(AF_INET6, address->bytes, text, ADDRESS_TEXT_SIZE);
}

bool address_is_among(const struct address *address, const struct address *list, int count) {
  for (int i = 0; i < count; i++)
    if (memcmp(&list[i], address, sizeof *address) == 0)
      return true;
  return false;
}
