/* The addresses at which a TCP listener can be reached. */
#ifndef ECCL_NET_LISTEN_ADDRESS_H
#define ECCL_NET_LISTEN_ADDRESS_H

#include "net/socket.h"

#define ENDPOINT_ADDRESSES 5

/* Travels between ranks. */
struct endpoint {
  uint64_t network; /* the listener's, as in struct host */
  uint16_t port;
  uint16_t address_count;
  struct address addresses[ENDPOINT_ADDRESSES];
};

/* Lists this host's addresses on the interfaces of ECCL_SOCKET_IFNAME, the likeliest first. The
 * port is left to the caller. */
ecclResult_t endpoint_discover(const struct settings *settings, uint64_t network,
                               struct endpoint *endpoint, struct error *error);
bool endpoint_is_loopback_only(const struct endpoint *endpoint);
bool endpoint_has_address(const struct endpoint *endpoint, const struct address *address);
/* Whether it is known that no interface of this host has the address. */
bool endpoint_is_remote(const struct address *address);
/* Shows every usable address of this host, as active if it is one of the endpoint's. */
ecclResult_t endpoint_visit_interfaces(const struct endpoint *endpoint, ecclInfoVisitor_t visit,
                                       void *argument, struct error *error);

/* Tells hosts apart whatever the settings: a digest of the likeliest address. */
uint64_t endpoint_landmark(void);

#endif
