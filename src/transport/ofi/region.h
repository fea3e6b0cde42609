/* Memory that the fabric may touch, and pools of it. Called with the library lock. */
#ifndef ECCL_TRANSPORT_OFI_REGION_H
#define ECCL_TRANSPORT_OFI_REGION_H

#include "base/list.h"
#include "transport/ofi/fabric.h"

/* It is registered with each port when that first needs it. */
struct region {
  struct list link;
  char *address;
  size_t bytes;
  uint64_t access; /* through the main port; the reader only ever writes what it has read */
  struct fid_mr *registrations[PORTS];
  int users;
};

/* Has one user. NULL if memory ran out. */
struct region *region_create(const void *address, size_t bytes, uint64_t access);
/* Takes NULL too. */
void region_drop(struct region *region);

/* What to pass along with an address in the region to a call on that port. */
ecclResult_t region_describe(struct region *region, enum port_kind port, void **descriptor,
                             struct error *error);

/* How a peer's read names memory. */
struct remote_place {
  uint64_t address, key;
};

ecclResult_t region_expose(struct region *region, const void *address, struct remote_place *place,
                           struct error *error);

/* Closes a port and its registrations, in the order that the provider needs. */
void regions_close_port(enum port_kind port);
void regions_forget(void);

/* The start of each record of a pool. */
struct buffer_record {
  struct list link; /* its holder's to use */
  struct region *region;
  char *data;
};

/* Grows as needed. Its pages hold nothing else, since a forked child may lose registered ones. */
struct pool {
  size_t record_bytes, buffer_bytes;
  uint64_t access;
  struct list spare, slabs;
};

void pool_init(struct pool *pool, size_t record_bytes, size_t buffer_bytes, uint64_t access);
/* NULL if memory ran out. */
struct buffer_record *pool_take(struct pool *pool);
void pool_give(struct pool *pool, struct buffer_record *record);
/* Frees the buffers that are still taken too. */
void pool_free(struct pool *pool);

#endif
