/* This host's network interfaces and their addresses. Called by net/ and topology/host.c, with or
 * without the library lock. It has no state: each call asks the kernel. */
#ifndef ECCL_TOPOLOGY_INTERFACES_H
#define ECCL_TOPOLOGY_INTERFACES_H

#include "base/settings.h"
#include "topology/address.h"

/* Lists up to `capacity` addresses of the interfaces that match `pattern`, which has the syntax of
 * ECCL_SOCKET_IFNAME. The address that peers are most likely to reach comes first. */
ecclResult_t interfaces_select(const char *pattern, struct address *addresses, int capacity,
                               int *count, struct error *error);
/* Visits every usable address of this host, and shows those in `selected` as active. */
ecclResult_t interfaces_visit(const struct address *selected, int count, ecclInfoVisitor_t visit,
                              void *argument, struct error *error);
/* Whether it is certain that no interface of this host has the address. */
bool interfaces_lack_address(const struct address *address);
/* A digest of this host's main address, which no setting changes. */
uint64_t interfaces_digest(void);
/* Clears the host part of one of this host's addresses. */
void interfaces_keep_subnet(struct address *address);

#endif
