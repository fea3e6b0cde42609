#include "bootstrap/id.h"

#include "base/numbers.h"

#include <string.h>

struct unique_id id_unpack(const ecclUniqueId *id) {
  struct unique_id content;
  memcpy(&content, id, sizeof content);
  return content;
}

uint64_t id_job_tag(const struct unique_id *id) {
  return id->is_static ? hash_bytes(HASH_START, &id->secret, sizeof id->secret) : id->root.network;
}

ecclResult_t id_check(const ecclUniqueId *id, struct error *error) {
  struct unique_id content = id_unpack(id);
  if (content.magic != WIRE_MAGIC)
    return error_set(error, ecclInvalidArgument, "the id did not come from ecclGetUniqueId");
  if (content.version != WIRE_VERSION)
    return error_set(error, ecclInvalidArgument,
                     "the id is of protocol version %u and this library speaks version %d; use one "
                     "release on all ranks",
                     content.version, WIRE_VERSION);
  return ecclSuccess;
}
