/* The addresses and the port at which a TCP listener can be reached. Used by net/, bootstrap/ and
 * the transports; it has no state. */
#ifndef ECCL_NET_LISTEN_ADDRESS_H
#define ECCL_NET_LISTEN_ADDRESS_H

#include "base/settings.h"
#include "topology/address.h"

#define MAX_LISTEN_ADDRESSES 5

/* Part of the wire format, and of struct unique_id. */
struct listen_address {
  uint64_t network; /* `network` of the listener's struct host */
  uint16_t port;
  uint16_t address_count;
  struct address addresses[MAX_LISTEN_ADDRESSES]; /* in order of preference; loopback is last */
};

/* Fills in this host's addresses on the interfaces of ECCL_SOCKET_IFNAME. The caller sets the
 * port. */
ecclResult_t listen_address_discover(const struct settings *settings, uint64_t network,
                                     struct listen_address *listen_address, struct error *error);
bool listen_address_is_loopback_only(const struct listen_address *listen_address);
bool listen_address_has_address(const struct listen_address *listen_address,
                                const struct address *address);

#endif
