/* Messages of int32 whose contents are derived from a label, so that receiving the wrong message
 * shows. */
#ifndef ECCL_TESTS_MESSAGE_H
#define ECCL_TESTS_MESSAGE_H

#include <eccl.h>

enum {
  SHORT_MESSAGE = 3,    /* a send of this many elements does not wait for its receive */
  LONG_MESSAGE = 300007 /* one of this many does */
};

int *new_message(size_t count, int label);
/* Checks the message and frees it. */
void consume_message(int *message, size_t count, int label);

/* Blocking calls that must succeed. */
void send_message(size_t count, int label, int peer, int tag, ecclComm_t comm);
ecclStatus_t receive_message(size_t count, int label, int peer, int tag, ecclComm_t comm);

#endif
