/* The addresses and the port at which a TCP listener can be reached. Used by net/, bootstrap/ and
 * the transports; it has no state. */
#ifndef ECCL_NET_LISTEN_ADDRESS_H
#define ECCL_NET_LISTEN_ADDRESS_H

#include "base/settings.h"
#include "topology/address.h"

/* That many IPv4 addresses fit. An IPv6 address takes the room of four. */
#define MAX_LISTEN_ADDRESSES 22

/* Part of the wire format, and of struct unique_id, which limits its size. */
struct listen_address {
  uint64_t network;   /* `network` of the listener's struct host */
  uint32_t ipv6_mask; /* a bit for each address */
  uint16_t port;
  uint8_t count;
  uint8_t is_confirmed : 1; /* the first address has carried traffic between the job's hosts */
  uint8_t is_truncated : 1; /* the host has further addresses */
  uint8_t packed[4 * MAX_LISTEN_ADDRESSES]; /* in order of preference; loopback is last */
};

struct address_list {
  int count;
  struct address items[MAX_LISTEN_ADDRESSES];
};

/* Fills in this host's addresses on the interfaces of ECCL_SOCKET_IFNAME. The caller sets the
 * port. */
ecclResult_t listen_address_discover(const struct settings *settings, uint64_t network,
                                     struct listen_address *listen_address, struct error *error);
/* Sets `is_truncated` if there is no room. */
void listen_address_add(struct listen_address *listen_address, const struct address *address);
/* Takes whatever a peer may have sent. */
struct address_list listen_address_list(const struct listen_address *listen_address);
bool listen_address_is_loopback_only(const struct listen_address *listen_address);

/* Puts first an address that is known to work. Returns false, and changes nothing, if it is not one
 * of the listener's: it may then be a translated address, or on an interface that is not to be
 * used. */
bool listen_address_confirm(struct listen_address *listen_address, const struct address *address);

#endif
