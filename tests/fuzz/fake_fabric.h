/* The process's real fabric with its wires cut: what it sends goes nowhere, its reads succeed at
 * once, and it receives what the fuzzer gives it. Called with the library lock. */
#ifndef ECCL_TESTS_FAKE_FABRIC_H
#define ECCL_TESTS_FAKE_FABRIC_H

#include "net/connection.h"

/* Once, while the fabric is open. */
void fake_fabric_install(void);
/* Has the process at the other end of the link count as greeted. */
void fake_fabric_add_peer(struct connection *connection);
/* Delivers a packet with that process's ticket, `lead` places ahead of its turn. */
void fake_fabric_deliver(struct connection *connection, const struct packet *packet,
                         const void *payload, size_t bytes, uint32_t sequence_offset);
/* Delivers a message as it is. */
void fake_fabric_deliver_bytes(const void *message, size_t bytes);

#endif
