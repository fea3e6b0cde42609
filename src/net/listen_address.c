#include "net/listen_address.h"

#include "topology/interfaces.h"

#include <string.h>

ecclResult_t listen_address_discover(const struct settings *settings, uint64_t network,
                                     struct listen_address *listen_address, struct error *error) {
  memset(listen_address, 0, sizeof *listen_address);
  listen_address->network = network;
  int count = 0;
  TRY(interfaces_select(settings->interfaces, listen_address->addresses, MAX_LISTEN_ADDRESSES,
                        &count, error));
  listen_address->address_count = (uint16_t)count;
  return ecclSuccess;
}

bool listen_address_is_loopback_only(const struct listen_address *listen_address) {
  return address_is_loopback(&listen_address->addresses[0]);
}

bool listen_address_has_address(const struct listen_address *listen_address,
                                const struct address *address) {
  int count = listen_address->address_count; /* which a peer may have sent */
  return address_is_among(address, listen_address->addresses,
                          count < MAX_LISTEN_ADDRESSES ? count : MAX_LISTEN_ADDRESSES);
}
