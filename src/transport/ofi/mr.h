/* Memory regions: memory that libfabric may read or write. The other files of the ofi transport
 * call this. Its state, with the process's list of regions, belongs to the library lock. */
#ifndef ECCL_TRANSPORT_OFI_MR_H
#define ECCL_TRANSPORT_OFI_MR_H

#include "base/list.h"
#include "transport/ofi/fabric.h"

/* A region is registered for each endpoint when that endpoint first needs it. */
struct mr {
  struct list link;
  char *address;
  size_t bytes;
  uint64_t access; /* for the main endpoint; the reader endpoint always has FI_READ */
  struct fid_mr *handles[ENDPOINT_KINDS];
  int users;
};

/* What the open fabric allows. */
extern struct mr_limits {
  size_t locked_bytes;     /* the limit on locked memory, if that is low and applies; otherwise 0 */
  size_t pool_bytes;       /* for all pools together, with few peers */
  bool allows_user_memory; /* otherwise all data is copied through the pools */
} mr_limits;

void mr_find_limits(void);

/* The new region has one user. Returns NULL if memory ran out. */
struct mr *mr_create(const void *address, size_t bytes, uint64_t access);
/* Removes a user, and frees the region after the last. It accepts NULL. */
void mr_drop(struct mr *mr);

/* Gives the descriptor that an operation on that endpoint needs for a buffer in the region. */
ecclResult_t mr_descriptor(struct mr *mr, enum endpoint_kind kind, void **descriptor,
                           struct error *error);

/* What a peer needs in order to read or write a buffer. */
struct remote_address {
  uint64_t address, key;
};

ecclResult_t mr_remote_address(struct mr *mr, const void *address, struct remote_address *remote,
                               struct error *error);

/* Closes an endpoint and its registrations, in the order that the provider needs. */
void mr_close_endpoint(enum endpoint_kind kind);

#endif
