#include "net/listen_address.h"

#include "topology/interfaces.h"

#include <string.h>

#define MAX_HOST_ADDRESSES 256
#define IPV6_BYTES sizeof(struct address)
#define IPV4_BYTES (IPV6_BYTES - ADDRESS_IPV4_OFFSET)

static size_t packed_bytes(const struct listen_address *listen_address) {
  size_t ipv6_count = (size_t)__builtin_popcount(listen_address->ipv6_mask);
  return listen_address->count * IPV4_BYTES + ipv6_count * (IPV6_BYTES - IPV4_BYTES);
}

static void add_leaving(struct listen_address *listen_address, const struct address *address,
                        size_t spare_bytes) {
  size_t used = packed_bytes(listen_address);
  size_t bytes = address_is_ipv4(address) ? IPV4_BYTES : IPV6_BYTES;
  if (used + bytes + spare_bytes > sizeof listen_address->packed) {
    listen_address->is_truncated |= !address_is_loopback(address);
    return;
  }
  memcpy(listen_address->packed + used, address->bytes + IPV6_BYTES - bytes, bytes);
  listen_address->ipv6_mask |= (uint32_t)(bytes == IPV6_BYTES) << listen_address->count++;
}

void listen_address_add(struct listen_address *listen_address, const struct address *address) {
  add_leaving(listen_address, address, 0);
}

ecclResult_t listen_address_discover(const struct settings *settings, uint64_t network,
                                     struct listen_address *listen_address, struct error *error) {
  memset(listen_address, 0, sizeof *listen_address);
  listen_address->network = network;
  struct address all[MAX_HOST_ADDRESSES];
  int count = 0;
  TRY(interfaces_select(settings->interfaces, all, MAX_HOST_ADDRESSES, &count, error));
  /* Room is kept for one IPv6 address, for the sake of peers that have only IPv6. */
  int first_ipv6 = 0;
  for (int i = count; i-- > 0;)
    if (!address_is_ipv4(&all[i]) && !address_is_loopback(&all[i]))
      first_ipv6 = i;
  for (int i = 0; i < count; i++)
    add_leaving(listen_address, &all[i], i < first_ipv6 ? IPV6_BYTES : 0);
  return ecclSuccess;
}

struct address_list listen_address_list(const struct listen_address *listen_address) {
  struct address_list list = {0};
  for (size_t used = 0; list.count < listen_address->count; list.count++) {
    size_t bytes = listen_address->ipv6_mask >> list.count & 1 ? IPV6_BYTES : IPV4_BYTES;
    if (used + bytes > sizeof listen_address->packed)
      break;
    list.items[list.count] = address_from_ipv4(0);
    memcpy(list.items[list.count].bytes + IPV6_BYTES - bytes, listen_address->packed + used, bytes);
    used += bytes;
  }
  return list;
}

bool listen_address_is_loopback_only(const struct listen_address *listen_address) {
  struct address_list list = listen_address_list(listen_address);
  return address_is_loopback(&list.items[0]);
}

bool listen_address_confirm(struct listen_address *listen_address, const struct address *address) {
  struct address_list list = listen_address_list(listen_address);
  if (!address_is_among(address, list.items, list.count) && !listen_address->is_truncated)
    return false;
  listen_address->ipv6_mask = listen_address->count = 0;
  listen_address->is_confirmed = true;
  listen_address_add(listen_address, address);
  for (int i = 0; i < list.count; i++)
    if (!address_is_among(&list.items[i], address, 1))
      listen_address_add(listen_address, &list.items[i]);
  return true;
}
