/* Memory that the fabric may touch, and pools of it. Called with the library lock. */
#ifndef ECCL_TRANSPORT_OFI_MR_H
#define ECCL_TRANSPORT_OFI_MR_H

#include "base/list.h"
#include "transport/ofi/fabric.h"

/* It is registered with each port when that first needs it. */
struct mr {
  struct list link;
  char *address;
  size_t bytes;
  uint64_t access; /* through the main port; the reader only ever writes what it has read */
  struct fid_mr *handles[ENDPOINT_KINDS];
  int users;
};

/* Has one user. NULL if memory ran out. */
struct mr *mr_create(const void *address, size_t bytes, uint64_t access);
/* Takes NULL too. */
void mr_drop(struct mr *mr);

/* What to pass along with an address in the region to a call on that port. */
ecclResult_t mr_descriptor(struct mr *mr, enum endpoint_kind endpoint, void **descriptor,
                           struct error *error);

/* How a peer's read names memory. */
struct remote_address {
  uint64_t address, key;
};

ecclResult_t mr_remote_address(struct mr *mr, const void *address, struct remote_address *remote,
                               struct error *error);

/* Closes a port and its registrations, in the order that the provider needs. */
void mr_close_endpoint(enum endpoint_kind endpoint);
void mr_forget_all(void);

#endif
