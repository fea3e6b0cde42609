/* The addresses at which a TCP listener can be reached. */
#ifndef ECCL_NET_LISTEN_ADDRESS_H
#define ECCL_NET_LISTEN_ADDRESS_H

#include "net/socket.h"

#define MAX_LISTEN_ADDRESSES 5

/* Travels between ranks. */
struct listen_address {
  uint64_t network; /* the listener's, as in struct host */
  uint16_t port;
  uint16_t address_count;
  struct address addresses[MAX_LISTEN_ADDRESSES];
};

/* Lists this host's addresses on the interfaces of ECCL_SOCKET_IFNAME, the likeliest first. The
 * port is left to the caller. */
ecclResult_t listen_address_discover(const struct settings *settings, uint64_t network,
                                     struct listen_address *listen_address, struct error *error);
bool listen_address_is_loopback_only(const struct listen_address *listen_address);
bool listen_address_has_address(const struct listen_address *listen_address,
                                const struct address *address);
/* Whether it is known that no interface of this host has the address. */
bool listen_address_is_remote(const struct address *address);
/* Shows every usable address of this host, as active if it is one of the endpoint's. */
ecclResult_t listen_address_visit_interfaces(const struct listen_address *listen_address,
                                             ecclInfoVisitor_t visit, void *argument,
                                             struct error *error);

/* Tells hosts apart whatever the settings: a digest of the likeliest address. */
uint64_t listen_address_digest(void);

#endif
