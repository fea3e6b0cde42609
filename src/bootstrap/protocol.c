#include "bootstrap/protocol.h"

#define TERMINATE(array) ((array)[sizeof(array) - 1] = '\0')

struct rank_name rank_name_of(int rank, const struct host *host) {
  struct rank_name name = {""};
  host_name_rank(host, rank, name.text);
  return name;
}

void protocol_describe_wrong_version(struct error *error, const struct hello *hello,
                                     uint32_t root_version) {
  error_describe(error, ecclInvalidUsage,
                 "rank %d speaks protocol version %u and the process that made the id version %u; "
                 "use one release on all ranks",
                 hello->rank, hello->version, root_version);
}

size_t message_bytes(enum message_kind kind, int ranks) {
  const size_t sizes[MESSAGE_KINDS] = {
      [MESSAGE_NAME] = sizeof(struct rank_name),
      [MESSAGE_JOIN] = sizeof(struct join_request),
      [MESSAGE_PLACEMENT] = sizeof(struct placement),
      [MESSAGE_PEER_INFOS] = (size_t)ranks * sizeof(struct peer_info),
      [MESSAGE_READY] = sizeof(int32_t),
      [MESSAGE_FAILURE] = sizeof(struct error),
  };
  return sizes[kind];
}

static bool sanitize_infos(struct peer_info *infos, int count) {
  for (int i = 0; i < count; i++) {
    TERMINATE(infos[i].host.name);
    if (!infos[i].table_id)
      return false;
  }
  return true;
}

static bool sanitize_request(struct join_request *request) {
  return request->time_left_ms >= 0 && sanitize_infos(&request->info, 1);
}

static bool sanitize_failure(struct error *failure) {
  TERMINATE(failure->text);
  return failure->result == ecclRemoteError || failure->result == ecclInvalidUsage ||
         failure->result == ecclTimeout;
}

bool message_sanitize(enum message_kind kind, void *payload, int ranks) {
  switch (kind) {
  case MESSAGE_NAME:
    TERMINATE(((struct rank_name *)payload)->text);
    return true;
  case MESSAGE_JOIN:
    return sanitize_request(payload);
  case MESSAGE_PLACEMENT:
    TERMINATE(((struct placement *)payload)->parent_name.text);
    return true;
  case MESSAGE_PEER_INFOS:
    return sanitize_infos(payload, ranks);
  case MESSAGE_READY:
    return *(int32_t *)payload >= 0 && *(int32_t *)payload < ranks;
  case MESSAGE_FAILURE:
    return sanitize_failure(payload);
  default:
    return true;
  }
}
