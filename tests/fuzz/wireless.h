/* The process's real fabric with its wires cut: what it sends goes nowhere, its reads succeed at
 * once, and it receives what the fuzzer gives it. Called with the library lock. */
#ifndef ECCL_TESTS_WIRELESS_H
#define ECCL_TESTS_WIRELESS_H

#include "net/connection.h"

/* Once, while the fabric is open. */
void wireless_install(void);
/* Has the process at the other end of the link count as greeted. */
void wireless_meet(struct connection *connection);
/* Delivers a packet with that process's ticket, `lead` places ahead of its turn. */
void wireless_deliver(struct connection *connection, const struct packet *packet,
                      const void *payload, size_t bytes, uint32_t lead);
/* Delivers a message as it is. */
void wireless_deliver_bytes(const void *message, size_t bytes);

#endif
