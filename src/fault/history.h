/* A rank's recent calls, in words. Collectives are remembered by their executor, and messages here.
 * Called with the library lock. */
#ifndef ECCL_FAULT_HISTORY_H
#define ECCL_FAULT_HISTORY_H

#include "base/log.h"
#include "core/request.h"

#define CALL_TEXT_SIZE (SIGNATURE_TEXT_SIZE + 32)
#define CALLS_SHOWN 8

struct message_record {
  struct p2p_args args;
  uint32_t collectives_before; /* on the parent */
};

struct message_history {
  uint64_t count;
  struct message_record records[CALLS_SHOWN];
};

struct comm_shared;

void history_record_message(struct comm_shared *shared, const struct p2p_args *args);

/* As in "collective 7, barrier()". */
const char *history_request_text(const struct request *request, char text[CALL_TEXT_SIZE]);
void history_last_call(const struct comm_context *context, char text[CALL_TEXT_SIZE]);
/* The last call that this rank completed and could not have without `peer`. */
void history_last_known(const struct comm_context *context, int peer, char text[CALL_TEXT_SIZE]);
void history_log(const struct comm_context *context, enum log_level level);

#endif
