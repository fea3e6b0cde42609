/* Send and receive. */
#include "api/buffers.h"
#include "stream/group.h"

static ecclResult_t check(struct mail *mail, ecclComm_t comm, struct error *error) {
  if (!comm)
    return error_set(error, ecclInvalidArgument, "comm is NULL");
  size_t element_size = 0;
  TRY(buffer_check_type(mail->type, &element_size, error));
  struct buffer buffer = {"buf", mail->buffer, .block_count = 1, .count = mail->count};
  struct blocks blocks;
  size_t bytes = 0;
  TRY(buffer_measure(&buffer, element_size, &blocks, &bytes, error));
  mail->buffer = buffer_address(mail->buffer);

  bool takes_any = !mail->sends && !mail->exact;
  if (mail->tag < 0 && !(takes_any && mail->tag == ECCL_ANY_TAG))
    return error_set(error, ecclInvalidArgument, "tag %d is negative", mail->tag);
  if (takes_any && mail->peer == ECCL_ANY_SOURCE)
    return ecclSuccess;
  TRY(comm_check_peer(comm, mail->peer, error));
  mail->peer = context_family_rank(comm->context, mail->peer);
  return ecclSuccess;
}

static ecclResult_t issue(const char *name, struct mail *mail, ecclComm_t comm,
                          ecclStream_t stream) {
  struct error error;
  if (check(mail, comm, &error))
    return group_reject(name, comm, false, &error);
  struct mail *place = stream ? NULL : group_place_for_mail(comm);
  if (!place)
    return group_issue_mail(name, mail, comm, stream);
  *place = *mail;
  return ecclSuccess;
}

ecclResult_t ecclSend(const void *buf, size_t count, ecclDataType_t type, int peer, ecclComm_t comm,
                      ecclStream_t stream) {
  return issue(__func__, &(struct mail){(void *)buf, count, type, peer, .sends = true}, comm,
               stream);
}

ecclResult_t ecclRecv(void *buf, size_t count, ecclDataType_t type, int peer, ecclComm_t comm,
                      ecclStream_t stream) {
  return issue(__func__, &(struct mail){buf, count, type, peer, .exact = true}, comm, stream);
}

ecclResult_t ecclSendTagged(const void *buf, size_t count, ecclDataType_t type, int peer, int tag,
                            ecclComm_t comm, ecclStream_t stream) {
  return issue(__func__, &(struct mail){(void *)buf, count, type, peer, tag, .sends = true}, comm,
               stream);
}

ecclResult_t ecclRecvTagged(void *buf, size_t capacity, ecclDataType_t type, int peer, int tag,
                            ecclStatus_t *status, ecclComm_t comm, ecclStream_t stream) {
  return issue(__func__, &(struct mail){buf, capacity, type, peer, tag, .status = status}, comm,
               stream);
}
