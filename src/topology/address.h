/* IP addresses, in one form for IPv4 and IPv6. Any module may use this; it has no state. */
#ifndef ECCL_TOPOLOGY_ADDRESS_H
#define ECCL_TOPOLOGY_ADDRESS_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

/* An IPv6 address, or an IPv4 address mapped into IPv6. */
struct address {
  uint8_t bytes[16];
};

#define ADDRESS_IPV4_OFFSET 12
#define ADDRESS_TEXT_SIZE INET6_ADDRSTRLEN

/* Returns false for other families, and for IPv6 addresses that other hosts cannot use. */
bool address_from_socket(const struct sockaddr *any, struct address *address);
struct address address_from_ipv4(uint32_t network_order);
struct address address_loopback(void);

bool address_is_ipv4(const struct address *address);
bool address_is_loopback(const struct address *address);
bool address_is_among(const struct address *address, const struct address *list, int count);
const char *address_text(const struct address *address, char text[ADDRESS_TEXT_SIZE]);

#endif
