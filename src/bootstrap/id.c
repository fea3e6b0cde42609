#include "bootstrap/id.h"

#include <string.h>

struct unique_id id_unpack(const ecclUniqueId *id) {
  struct unique_id content;
  memcpy(&content, id, sizeof content);
  return content;
}

ecclResult_t id_check(const ecclUniqueId *id, struct error *error) {
  struct credentials credentials = id_unpack(id).credentials;
  if (credentials.magic != WIRE_MAGIC)
    return error_set(error, ecclInvalidArgument, "the id did not come from ecclGetUniqueId");
  if (credentials.version != WIRE_VERSION)
    return error_set(error, ecclInvalidArgument,
                     "the id is of protocol version %u and this library speaks version %d; use one "
                     "release on all ranks",
                     credentials.version, WIRE_VERSION);
  return ecclSuccess;
}
