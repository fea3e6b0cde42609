/* The buffers that a program keeps registered with a mailbox. Without peers on a fabric, one is
 * only a note. Called with the library lock. */
#ifndef ECCL_TRANSPORT_REGISTRATION_H
#define ECCL_TRANSPORT_REGISTRATION_H

#include "transport/peer_table.h"

ecclResult_t registration_add(struct peer_table *table, void *address, size_t bytes, void **handle,
                              struct error *error);
/* False if the handle is not one of the mailbox's. Transfers under way are not disturbed. */
bool registration_remove(struct peer_table *table, const void *handle);
void registration_remove_all(struct peer_table *table);

/* The fabric's region for a registration that covers these bytes; or NULL. */
struct mr *registration_find(struct peer_table *table, const void *address, size_t bytes);

#endif
