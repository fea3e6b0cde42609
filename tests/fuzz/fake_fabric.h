/* Replaces the data path of the process's real fabric: sends and writes go nowhere, reads succeed
 * at once, and receives get what the fuzzer supplies. Called with the library lock. */
#ifndef ECCL_TESTS_FAKE_FABRIC_H
#define ECCL_TESTS_FAKE_FABRIC_H

#include "net/connection.h"

/* Call it once, while the fabric is open. */
void fake_fabric_install(void);
/* Pretends that the process at the other end of the connection has accepted the fabric. */
void fake_fabric_add_peer(struct connection *connection);
/* Delivers a packet with that process's cookie, `sequence_offset` places ahead of its turn. */
void fake_fabric_deliver(struct connection *connection, const struct packet *packet,
                         const void *payload, size_t bytes, uint32_t sequence_offset);
/* Delivers a message as it is. */
void fake_fabric_deliver_bytes(const void *message, size_t bytes);

#endif
