#include "transport/ofi/region.h"

#include "base/numbers.h"
#include "base/system.h"

#include <stdlib.h>
#include <sys/mman.h>

#define SLAB_BYTES MIB
#define KEY_ATTEMPTS 16

static struct list regions = LIST_INITIALIZER(regions);

struct region *region_create(const void *address, size_t bytes, uint64_t access) {
  struct region *region = malloc(sizeof *region);
  if (region) {
    *region =
        (struct region){.address = (char *)address, .bytes = bytes, .access = access, .users = 1};
    list_append(&regions, &region->link);
  }
  return region;
}

static void deregister(struct region *region, enum port_kind port) {
  if (region->registrations[port])
    fi_close(&region->registrations[port]->fid);
  region->registrations[port] = NULL;
}

void region_drop(struct region *region) {
  if (!region || --region->users)
    return;
  for (enum port_kind port = 0; port < PORTS; port++)
    deregister(region, port);
  list_remove(&region->link);
  free(region);
}

/* A key is all that keeps a stranger from reading, so it is as random as the provider allows. */
static ecclResult_t choose_key(uint64_t *key, struct error *error) {
  *key = 0;
  size_t bytes = size_min(fabric.info->domain_attr->mr_key_size, sizeof *key);
  return fabric_demands(FI_MR_PROV_KEY) ? ecclSuccess : random_fill(key, bytes, error);
}

static ecclResult_t enrol(struct region *region, enum port_kind port, struct error *error) {
  if (region->registrations[port])
    return ecclSuccess;
  struct fid_mr *registration = NULL;
  int status = -FI_ENOKEY;
  for (int attempt = 0; status == -FI_ENOKEY && attempt < KEY_ATTEMPTS; attempt++) {
    uint64_t key = 0;
    TRY(choose_key(&key, error));
    status =
        fi_mr_reg(fabric.domain, region->address, region->bytes,
                  port == PORT_MAIN ? region->access : FI_READ, 0, key, 0, &registration, NULL);
  }
  TRY(libfabric_check(status, "register memory", error));
  if (fabric_demands(FI_MR_ENDPOINT)) {
    status = fi_mr_bind(registration, &fabric.ports[port].endpoint->fid, 0);
    status = status ? status : fi_mr_enable(registration);
  }
  region->registrations[port] = registration;
  if (status < 0)
    deregister(region, port);
  return libfabric_check(status, "bind memory to an endpoint", error);
}

ecclResult_t region_describe(struct region *region, enum port_kind port, void **descriptor,
                             struct error *error) {
  *descriptor = NULL;
  if (!fabric_demands(FI_MR_LOCAL))
    return ecclSuccess;
  TRY(enrol(region, port, error));
  *descriptor = fi_mr_desc(region->registrations[port]);
  return ecclSuccess;
}

ecclResult_t region_expose(struct region *region, const void *address, struct remote_place *place,
                           struct error *error) {
  TRY(enrol(region, PORT_MAIN, error));
  uintptr_t origin = fabric_demands(FI_MR_VIRT_ADDR) ? 0 : (uintptr_t)region->address;
  *place = (struct remote_place){(uintptr_t)address - origin,
                                 fi_mr_key(region->registrations[PORT_MAIN])};
  return ecclSuccess;
}

/* Memory must stay registered while transfers use it, but an endpoint that has memory bound to it
 * refuses to close. */
void regions_close_port(enum port_kind port) {
  if (!fabric_demands(FI_MR_ENDPOINT))
    port_close(&fabric.ports[port]);
  LIST_FOR_EACH(struct region, region, &regions, link) {
    deregister(region, port);
  }
  port_close(&fabric.ports[port]);
}

void regions_forget(void) {
  list_init(&regions);
}

/* ---- Pools ---- */

struct slab {
  struct list link;
  struct region *region;
  _Alignas(16) char records[];
};

void pool_init(struct pool *pool, size_t record_bytes, size_t buffer_bytes, uint64_t access) {
  *pool = (struct pool){record_bytes, buffer_bytes, .access = access};
  list_init(&pool->spare);
  list_init(&pool->slabs);
}

static void grow(struct pool *pool) {
  size_t count = SLAB_BYTES / pool->buffer_bytes;
  char *memory = mmap(NULL, SLAB_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED)
    return;
  struct slab *slab = calloc(1, sizeof *slab + count * pool->record_bytes);
  if (!slab || !(slab->region = region_create(memory, SLAB_BYTES, pool->access))) {
    munmap(memory, SLAB_BYTES);
    free(slab);
    return;
  }
  list_append(&pool->slabs, &slab->link);
  for (size_t i = 0; i < count; i++) {
    struct buffer_record *record = (void *)(slab->records + i * pool->record_bytes);
    record->region = slab->region;
    record->data = memory + i * pool->buffer_bytes;
    list_append(&pool->spare, &record->link);
  }
}

struct buffer_record *pool_take(struct pool *pool) {
  if (list_empty(&pool->spare))
    grow(pool);
  return LIST_POP(&pool->spare, struct buffer_record, link);
}

/* At the front, so that the next to be taken is still in the cache. */
void pool_give(struct pool *pool, struct buffer_record *record) {
  list_append(pool->spare.next, &record->link);
}

void pool_free(struct pool *pool) {
  for (struct slab *slab; (slab = LIST_POP(&pool->slabs, struct slab, link));) {
    void *memory = slab->region->address;
    region_drop(slab->region);
    munmap(memory, SLAB_BYTES);
    free(slab);
  }
  list_init(&pool->spare);
}
