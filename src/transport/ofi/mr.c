#include "transport/ofi/mr.h"

#include "base/fork.h"
#include "base/numbers.h"
#include "base/system.h"

#include <stdlib.h>

#define KEY_ATTEMPTS 16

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

/* Only the key keeps others on the fabric from reading the region, so it is as random as the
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
