#include "transport/ofi/mr.h"

#include "base/fork.h"
#include "base/numbers.h"
#include "base/system.h"
#include "memory/mapping.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define KEY_ATTEMPTS 16
#define POOL_BYTES (24 * MIB)
/* Below this limit, registering user memory would take what the pools and the provider need. */
#define AMPLE_LOCKED_BYTES (64 * MIB)

struct mr_limits mr_limits;

static struct list mrs = LIST_INITIALIZER(mrs);

AFTER_FORK_IN_CHILD() {
  list_init(&mrs);
}

struct mr *mr_create(const void *address, size_t bytes, uint64_t access) {
  struct mr *mr = malloc(sizeof *mr);
  if (mr) {
    *mr = (struct mr){.address = (char *)address, .bytes = bytes, .access = access, .users = 1};
    list_append(&mrs, &mr->link);
  }
  return mr;
}

static void deregister(struct mr *mr, enum endpoint_kind kind) {
  if (mr->handles[kind])
    fi_close(&mr->handles[kind]->fid);
  mr->handles[kind] = NULL;
}

void mr_drop(struct mr *mr) {
  if (!mr || --mr->users)
    return;
  for (enum endpoint_kind kind = 0; kind < ENDPOINT_KINDS; kind++)
    deregister(mr, kind);
  list_remove(&mr->link);
  free(mr);
}

/* Only the key keeps others on the fabric out of the region, so it is as random as the
 * provider allows. */
static ecclResult_t choose_key(uint64_t *key, struct error *error) {
  *key = 0;
  size_t bytes = size_min(fabric.info->domain_attr->mr_key_size, sizeof *key);
  return fabric_has_mr_mode(FI_MR_PROV_KEY) ? ecclSuccess : random_fill(key, bytes, error);
}

static ecclResult_t register_with(struct mr *mr, enum endpoint_kind kind, struct error *error) {
  if (mr->handles[kind])
    return ecclSuccess;
  struct fid_mr *handle = NULL;
  int status = -FI_ENOKEY;
  for (int attempt = 0; status == -FI_ENOKEY && attempt < KEY_ATTEMPTS; attempt++) {
    uint64_t key = 0;
    TRY(choose_key(&key, error));
    status = fi_mr_reg(fabric.domain, mr->address, mr->bytes,
                       kind == ENDPOINT_MAIN ? mr->access : FI_READ, 0, key, 0, &handle, NULL);
  }
  TRY(libfabric_check(status, "register memory", error));
  if (fabric_has_mr_mode(FI_MR_ENDPOINT)) {
    status = fi_mr_bind(handle, &fabric.endpoints[kind].ep->fid, 0);
    status = status ? status : fi_mr_enable(handle);
  }
  mr->handles[kind] = handle;
  if (status < 0)
    deregister(mr, kind);
  return libfabric_check(status, "bind memory to an endpoint", error);
}

ecclResult_t mr_descriptor(struct mr *mr, enum endpoint_kind kind, void **descriptor,
                           struct error *error) {
  *descriptor = NULL;
  if (!fabric_has_mr_mode(FI_MR_LOCAL))
    return ecclSuccess;
  TRY(register_with(mr, kind, error));
  *descriptor = fi_mr_desc(mr->handles[kind]);
  return ecclSuccess;
}

ecclResult_t mr_remote_address(struct mr *mr, const void *address, struct remote_address *remote,
                               struct error *error) {
  TRY(register_with(mr, ENDPOINT_MAIN, error));
  uintptr_t origin = fabric_has_mr_mode(FI_MR_VIRT_ADDR) ? 0 : (uintptr_t)mr->address;
  *remote =
      (struct remote_address){(uintptr_t)address - origin, fi_mr_key(mr->handles[ENDPOINT_MAIN])};
  return ecclSuccess;
}

/* Memory must stay registered while operations use it, so the endpoint closes first. But with
 * FI_MR_ENDPOINT, an endpoint refuses to close while memory is bound to it. */
void mr_close_endpoint(enum endpoint_kind kind) {
  if (!fabric_has_mr_mode(FI_MR_ENDPOINT))
    endpoint_close(&fabric.endpoints[kind]);
  LIST_FOR_EACH(struct mr, mr, &mrs, link) {
    deregister(mr, kind);
  }
  endpoint_close(&fabric.endpoints[kind]);
}

/* ---- Limits ---- */

/* Registers fresh memory `count` times at once. Returns whether that worked. */
static bool try_registering(size_t bytes, int protection, struct remote_address *remotes,
                            int count) {
  void *memory = mmap(NULL, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED)
    return false;
  struct mr *regions[2] = {NULL, NULL};
  bool works = true;
  for (int i = 0; works && i < count; i++)
    works = (regions[i] = mr_create(memory, bytes, FI_REMOTE_READ)) &&
            !mr_remote_address(regions[i], memory, &remotes[i], &(struct error){0});
  mr_drop(regions[0]);
  mr_drop(regions[1]);
  munmap(memory, bytes);
  return works;
}

/* A provider that adds write access fails on read-only memory, and one that caches registrations
 * gives the same key again. The limit does not apply with CAP_IPC_LOCK, or if nothing is pinned. */
void mr_find_limits(void) {
  size_t page = page_bytes();
  struct remote_address remotes[2];
  bool is_exact = try_registering(page, PROT_READ, remotes, 2) && remotes[0].key != remotes[1].key;
  struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  bool is_low = limit.rlim_cur < AMPLE_LOCKED_BYTES &&
                !try_registering(limit.rlim_cur + page, PROT_READ | PROT_WRITE, remotes, 1);
  /* The larger part of a low limit is left to the provider. */
  mr_limits = (struct mr_limits){is_low ? size_max(limit.rlim_cur, 1) : 0,
                                 is_low ? limit.rlim_cur / 3 : POOL_BYTES, is_exact && !is_low};
}
