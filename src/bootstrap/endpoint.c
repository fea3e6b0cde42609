#include "bootstrap/endpoint.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <string.h>

/* Container bridges have the same address on every host, so they come late. */
#define BRIDGES "docker,virbr,br-,cni,podman,veth"

enum preference { PREFER_IPV4, PREFER_IPV6, PREFER_BRIDGE, PREFER_LOOPBACK, PREFERENCES };

/* NCCL's syntax: a list of prefixes; a leading ^ excludes them, and a leading = wants whole names.
 */
static bool interface_matches(const char *name, const char *pattern) {
  bool excludes = *pattern == '^';
  pattern += excludes;
  bool whole = *pattern == '=';
  pattern += whole;
  char item[SETTING_TEXT_SIZE];
  while (settings_next_item(&pattern, ',', item))
    if (strncmp(name, item, strlen(item) + whole) == 0)
      return !excludes;
  return excludes;
}

static bool usable_address(const struct ifaddrs *interface, struct address *address) {
  if (!interface->ifa_addr || !(interface->ifa_flags & IFF_UP))
    return false;
  const void *any = interface->ifa_addr;
  if (interface->ifa_addr->sa_family == AF_INET) {
    *address = address_from_ipv4(((const struct sockaddr_in *)any)->sin_addr.s_addr);
    return true;
  }
  if (interface->ifa_addr->sa_family != AF_INET6)
    return false;
  const struct in6_addr *ipv6 = &((const struct sockaddr_in6 *)any)->sin6_addr;
  memcpy(address->bytes, ipv6, sizeof address->bytes);
  /* A link-local address needs a scope that only this host knows. */
  return !IN6_IS_ADDR_LINKLOCAL(ipv6);
}

static enum preference preference_of(const struct ifaddrs *interface,
                                     const struct address *address) {
  if (address_is_loopback(address))
    return PREFER_LOOPBACK;
  if (interface_matches(interface->ifa_name, BRIDGES))
    return PREFER_BRIDGE;
  return interface->ifa_addr->sa_family == AF_INET ? PREFER_IPV4 : PREFER_IPV6;
}

ecclResult_t endpoint_discover(const struct settings *settings, uint64_t network,
                               struct endpoint *endpoint, struct error *error) {
  struct ifaddrs *interfaces = NULL;
  if (getifaddrs(&interfaces) < 0)
    return error_system(error, "cannot list the network interfaces");
  memset(endpoint, 0, sizeof *endpoint);
  endpoint->network = network;
  char available[SETTING_TEXT_SIZE] = "the names of interfaces that are up: ";
  char names[SETTING_TEXT_SIZE] = "";
  for (enum preference preference = 0; preference < PREFERENCES; preference++) {
    for (const struct ifaddrs *interface = interfaces; interface; interface = interface->ifa_next) {
      struct address address;
      if (!usable_address(interface, &address) || preference_of(interface, &address) != preference)
        continue;
      if (!strstr(names, interface->ifa_name))
        settings_list_name(names, interface->ifa_name);
      bool wanted =
          !*settings->interfaces || interface_matches(interface->ifa_name, settings->interfaces);
      if (wanted && endpoint->address_count < ENDPOINT_ADDRESSES)
        endpoint->addresses[endpoint->address_count++] = address;
    }
  }
  freeifaddrs(interfaces);
  if (endpoint->address_count)
    return ecclSuccess;
  if (!*names)
    return error_set(error, ecclSystemError, "no network interface is up, not even loopback");
  strncat(available, names, sizeof available - strlen(available) - 1);
  return settings_reject(error, "ECCL_SOCKET_IFNAME", settings->interfaces, available);
}

bool endpoint_is_loopback_only(const struct endpoint *endpoint) {
  return address_is_loopback(&endpoint->addresses[0]);
}

bool endpoint_candidate(const struct endpoint *endpoint, uint64_t network, int attempt,
                        struct address *address) {
  if (endpoint->network == network) {
    *address = address_loopback();
    return attempt == 0;
  }
  if (attempt >= endpoint->address_count || attempt >= ENDPOINT_ADDRESSES)
    return false;
  *address = endpoint->addresses[attempt];
  return !address_is_loopback(address);
}
