#include "support/message.h"

#include "support/check.h"

static int element(int label, size_t index) {
  return (int)((unsigned)label * 1000003 + index + 1);
}

int *new_message(size_t count, int label) {
  int *message = allocate(count * sizeof(int));
  for (size_t i = 0; i < count; i++)
    message[i] = element(label, i);
  return message;
}

void consume_message(int *message, size_t count, int label) {
  for (size_t i = 0; i < count; i++)
    if (message[i] != element(label, i))
      FAIL("element %zu of %zu in message %d is %d, not %d", i, count, label, message[i],
           element(label, i));
  free(message);
}

void send_message(size_t count, int label, int peer, int tag, ecclComm_t comm) {
  describe("sending message %d of %zu elements to %d with tag %d", label, count, peer, tag);
  int *message = new_message(count, label);
  SUCCEEDS(ecclSendTagged(message, count, ecclInt32, peer, tag, comm, NULL));
  free(message);
}

ecclStatus_t receive_message(size_t count, int label, int peer, int tag, ecclComm_t comm) {
  describe("receiving message %d of %zu elements from %d with tag %d", label, count, peer, tag);
  int *message = allocate(count * sizeof(int));
  ecclStatus_t status = {.source = -2, .tag = -2};
  SUCCEEDS(ecclRecvTagged(message, count, ecclInt32, peer, tag, &status, comm, NULL));
  CHECK_EQUAL(status.count, count);
  consume_message(message, count, label);
  return status;
}
