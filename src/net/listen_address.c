#include "net/listen_address.h"

#include "base/numbers.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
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
  return interface->ifa_addr && (interface->ifa_flags & IFF_UP) &&
         address_from_socket(interface->ifa_addr, address);
}

static enum preference preference_of(const struct ifaddrs *interface,
                                     const struct address *address) {
  if (address_is_loopback(address))
    return PREFER_LOOPBACK;
  if (interface_matches(interface->ifa_name, BRIDGES))
    return PREFER_BRIDGE;
  return interface->ifa_addr->sa_family == AF_INET ? PREFER_IPV4 : PREFER_IPV6;
}

/* Adds the addresses on the interfaces that match `pattern`, and the names of all to `names`. */
static bool collect_addresses(const char *pattern, struct listen_address *listen_address,
                              char names[SETTING_TEXT_SIZE]) {
  struct ifaddrs *interfaces = NULL;
  if (getifaddrs(&interfaces) < 0)
    return false;
  for (enum preference preference = 0; preference < PREFERENCES; preference++) {
    /* However many IPv4 addresses there are, a peer that has only IPv6 needs one. */
    int room = MAX_LISTEN_ADDRESSES - (preference == PREFER_IPV4);
    for (const struct ifaddrs *interface = interfaces; interface; interface = interface->ifa_next) {
      struct address address;
      if (!usable_address(interface, &address) || preference_of(interface, &address) != preference)
        continue;
      if (!strstr(names, interface->ifa_name))
        settings_list_name(names, interface->ifa_name);
      bool wanted = !*pattern || interface_matches(interface->ifa_name, pattern);
      if (wanted && listen_address->address_count < room)
        listen_address->addresses[listen_address->address_count++] = address;
    }
  }
  freeifaddrs(interfaces);
  return true;
}

ecclResult_t listen_address_discover(const struct settings *settings, uint64_t network,
                                     struct listen_address *listen_address, struct error *error) {
  memset(listen_address, 0, sizeof *listen_address);
  listen_address->network = network;
  char names[SETTING_TEXT_SIZE] = "";
  if (!collect_addresses(settings->interfaces, listen_address, names))
    return error_system(error, "cannot list the network interfaces");
  if (listen_address->address_count)
    return ecclSuccess;
  if (!*names)
    return error_set(error, ecclSystemError, "no network interface is up, not even loopback");
  char available[2 * SETTING_TEXT_SIZE];
  (void)snprintf(available, sizeof available, "the names of interfaces that are up: %s", names);
  return settings_reject(error, "ECCL_SOCKET_IFNAME", settings->interfaces, available);
}

bool listen_address_is_loopback_only(const struct listen_address *listen_address) {
  return address_is_loopback(&listen_address->addresses[0]);
}

bool listen_address_has_address(const struct listen_address *listen_address,
                                const struct address *address) {
  for (int i = 0; i < listen_address->address_count && i < MAX_LISTEN_ADDRESSES; i++)
    if (memcmp(&listen_address->addresses[i], address, sizeof *address) == 0)
      return true;
  return false;
}

bool listen_address_is_remote(const struct address *address) {
  struct ifaddrs *interfaces = NULL;
  if (getifaddrs(&interfaces) < 0)
    return false;
  bool is_own = false;
  for (const struct ifaddrs *interface = interfaces; interface; interface = interface->ifa_next) {
    struct address own;
    is_own |= interface->ifa_addr && address_from_socket(interface->ifa_addr, &own) &&
              memcmp(&own, address, sizeof own) == 0;
  }
  freeifaddrs(interfaces);
  return !is_own;
}

ecclResult_t listen_address_visit_interfaces(const struct listen_address *listen_address,
                                             ecclInfoVisitor_t visit, void *argument,
                                             struct error *error) {
  struct ifaddrs *interfaces = NULL;
  if (getifaddrs(&interfaces) < 0)
    return error_system(error, "cannot list the network interfaces");
  for (const struct ifaddrs *interface = interfaces; interface; interface = interface->ifa_next) {
    struct address address;
    if (!usable_address(interface, &address))
      continue;
    char text[ADDRESS_TEXT_SIZE];
    ecclInfo_t item = {interface->ifa_name, address_text(&address, text), "",
                       listen_address_has_address(listen_address, &address)};
    visit(&item, argument);
  }
  freeifaddrs(interfaces);
  return ecclSuccess;
}

/* Not a bridge's, since those come and go while a job starts. */
uint64_t listen_address_digest(void) {
  struct listen_address listen_address = {0};
  char names[SETTING_TEXT_SIZE] = "";
  collect_addresses("^" BRIDGES, &listen_address, names);
  return hash_bytes(HASH_START, &listen_address.addresses[0], sizeof listen_address.addresses[0]);
}
