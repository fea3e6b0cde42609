#include "topology/interfaces.h"

#include "base/numbers.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>

/* Container bridges have the same address on every host, so they are tried after other interfaces.
 */
#define BRIDGES "docker,virbr,br-,cni,podman,veth"

enum preference { PREFER_IPV4, PREFER_IPV6, PREFER_BRIDGE, PREFER_LOOPBACK, PREFERENCES };

/* NCCL's syntax: a list of prefixes. A leading ^ excludes them; a leading = matches whole names. A
 * whole address also matches. */
static bool interface_matches(const char *name, const struct address *address,
                              const char *pattern) {
  bool excludes = *pattern == '^';
  pattern += excludes;
  bool whole = *pattern == '=';
  pattern += whole;
  char text[ADDRESS_TEXT_SIZE];
  address_text(address, text);
  char item[SETTING_TEXT_SIZE];
  while (settings_next_item(&pattern, ',', item))
    if (strncmp(name, item, strlen(item) + whole) == 0 || strcmp(text, item) == 0)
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
  if (interface_matches(interface->ifa_name, address, BRIDGES))
    return PREFER_BRIDGE;
  return interface->ifa_addr->sa_family == AF_INET ? PREFER_IPV4 : PREFER_IPV6;
}

static ecclResult_t list_interfaces(struct ifaddrs **interfaces, struct error *error) {
  if (getifaddrs(interfaces) < 0)
    return error_system(error, "cannot list the network interfaces");
  return ecclSuccess;
}

ecclResult_t interfaces_select(const char *pattern, struct address *addresses, int capacity,
                               int *count, struct error *error) {
  struct ifaddrs *interfaces = NULL;
  TRY(list_interfaces(&interfaces, error));
  char names[SETTING_TEXT_SIZE] = "";
  *count = 0;
  for (enum preference preference = 0; preference < PREFERENCES; preference++) {
    for (const struct ifaddrs *interface = interfaces; interface; interface = interface->ifa_next) {
      struct address address;
      if (!usable_address(interface, &address) || preference_of(interface, &address) != preference)
        continue;
      if (!strstr(names, interface->ifa_name))
        settings_list_name(names, interface->ifa_name);
      if (*count < capacity &&
          (!*pattern || interface_matches(interface->ifa_name, &address, pattern)))
        addresses[(*count)++] = address;
    }
  }
  freeifaddrs(interfaces);
  if (*count)
    return ecclSuccess;
  if (!*names)
    return error_set(error, ecclSystemError, "no network interface is up, not even loopback");
  char available[2 * SETTING_TEXT_SIZE];
  (void)snprintf(available, sizeof available, "the names of interfaces that are up: %s", names);
  return settings_reject(error, "ECCL_SOCKET_IFNAME", pattern, available);
}

ecclResult_t interfaces_visit(const struct address *selected, int count, ecclInfoVisitor_t visit,
                              void *argument, struct error *error) {
  struct ifaddrs *interfaces = NULL;
  TRY(list_interfaces(&interfaces, error));
  for (const struct ifaddrs *interface = interfaces; interface; interface = interface->ifa_next) {
    struct address address;
    if (!usable_address(interface, &address))
      continue;
    char text[ADDRESS_TEXT_SIZE];
    ecclInfo_t item = {interface->ifa_name, address_text(&address, text), "",
                       address_is_among(&address, selected, count)};
    visit(&item, argument);
  }
  freeifaddrs(interfaces);
  return ecclSuccess;
}

bool interfaces_lack_address(const struct address *address) {
  struct ifaddrs *interfaces = NULL;
  if (getifaddrs(&interfaces) < 0)
    return false;
  bool is_own = false;
  for (const struct ifaddrs *interface = interfaces; interface; interface = interface->ifa_next) {
    struct address own;
    is_own |= interface->ifa_addr && address_from_socket(interface->ifa_addr, &own) &&
              address_is_among(address, &own, 1);
  }
  freeifaddrs(interfaces);
  return !is_own;
}

static void apply_mask(struct address *address, const struct sockaddr *mask) {
  bool is_ipv4 = address_is_ipv4(address);
  const uint8_t *bytes = is_ipv4 ? (const uint8_t *)&((const struct sockaddr_in *)mask)->sin_addr
                                 : ((const struct sockaddr_in6 *)mask)->sin6_addr.s6_addr;
  for (size_t i = is_ipv4 ? ADDRESS_IPV4_OFFSET : 0; i < sizeof address->bytes; i++)
    address->bytes[i] &= *bytes++;
}

void interfaces_keep_subnet(struct address *address) {
  struct ifaddrs *interfaces = NULL;
  if (getifaddrs(&interfaces) < 0)
    return;
  for (const struct ifaddrs *interface = interfaces; interface; interface = interface->ifa_next) {
    struct address own;
    if (usable_address(interface, &own) && address_is_among(address, &own, 1) &&
        interface->ifa_netmask)
      apply_mask(address, interface->ifa_netmask);
  }
  freeifaddrs(interfaces);
}

/* Bridges are left out, because they come and go while a job starts. */
uint64_t interfaces_digest(void) {
  struct address first = {0};
  int count = 0;
  struct error ignored;
  interfaces_select("^" BRIDGES, &first, 1, &count, &ignored);
  return hash_bytes(HASH_START, &first, sizeof first);
}
