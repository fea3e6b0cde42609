/* The buffers that a program has registered with ecclCommRegister. The API adds and removes them,
 * and the ofi transport looks them up. If no peer is reached over a fabric, a registration is only
 * an entry in the list. The list is in the peer table, and belongs to the library lock. */
#ifndef ECCL_TRANSPORT_REGISTRATION_H
#define ECCL_TRANSPORT_REGISTRATION_H

#include "transport/peer_table.h"

ecclResult_t registration_add(struct peer_table *table, void *address, size_t bytes, void **handle,
                              struct error *error);
/* Returns false if the handle is not one of the table's. Transfers under way are not disturbed. */
bool registration_remove(struct peer_table *table, const void *handle);
void registration_remove_all(struct peer_table *table);

/* The memory region of a registration that covers these bytes, or NULL. */
struct mr *registration_find(struct peer_table *table, const void *address, size_t bytes);

#endif
