/* Send and receive. */
#include "api/buffers.h"
#include "api/group.h"

static ecclResult_t check(enum request_kind kind, struct message *message, ecclComm_t comm,
                          struct error *error) {
  if (!comm)
    return error_set(error, ecclInvalidArgument, "comm is NULL");
  size_t element_size = 0;
  TRY(buffer_check_type(message->type, &element_size, error));
  struct buffer buffer = {"buf", message->buffer, .block_count = 1, .count = message->count};
  struct blocks blocks;
  size_t bytes = 0;
  TRY(buffer_measure(&buffer, element_size, &blocks, &bytes, error));
  message->buffer = buffer_address(&buffer);

  bool takes_any = kind == REQUEST_RECEIVE && !message->exact;
  if (message->tag < 0 && !(takes_any && message->tag == ECCL_ANY_TAG))
    return error_set(error, ecclInvalidArgument, "tag %d is negative", message->tag);
  if (takes_any && message->peer == ECCL_ANY_SOURCE)
    return ecclSuccess;
  if (message->peer < 0 || message->peer >= comm->context->size)
    return error_set(error, ecclInvalidArgument, "peer %d is not one of the %d ranks",
                     message->peer, comm->context->size);
  message->peer = context_family_rank(comm->context, message->peer);
  return ecclSuccess;
}

static ecclResult_t issue(const char *name, enum request_kind kind, const struct message *message,
                          ecclComm_t comm, ecclStream_t stream) {
  struct operation operation;
  operation.comm = comm;
  operation.stream = stream;
  operation.request.kind = kind;
  operation.request.message = *message;
  struct error error;
  if (check(kind, &operation.request.message, comm, &error))
    return group_reject(name, comm, false, &error);
  return group_issue(name, &operation);
}

ecclResult_t ecclSend(const void *buf, size_t count, ecclDataType_t type, int peer, ecclComm_t comm,
                      ecclStream_t stream) {
  struct message message = {(void *)buf, count, type, peer, .tag = 0};
  return issue(__func__, REQUEST_SEND, &message, comm, stream);
}

ecclResult_t ecclRecv(void *buf, size_t count, ecclDataType_t type, int peer, ecclComm_t comm,
                      ecclStream_t stream) {
  struct message message = {buf, count, type, peer, .tag = 0, .exact = true};
  return issue(__func__, REQUEST_RECEIVE, &message, comm, stream);
}

ecclResult_t ecclSendTagged(const void *buf, size_t count, ecclDataType_t type, int peer, int tag,
                            ecclComm_t comm, ecclStream_t stream) {
  struct message message = {(void *)buf, count, type, peer, .tag = tag};
  return issue(__func__, REQUEST_SEND, &message, comm, stream);
}

ecclResult_t ecclRecvTagged(void *buf, size_t capacity, ecclDataType_t type, int peer, int tag,
                            ecclStatus_t *status, ecclComm_t comm, ecclStream_t stream) {
  struct message message = {buf, capacity, type, peer, .tag = tag, .status = status};
  return issue(__func__, REQUEST_RECEIVE, &message, comm, stream);
}
