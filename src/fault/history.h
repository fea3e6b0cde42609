/* Puts a rank's recent calls into words, for errors, warnings and probe replies. p2p/ records the
 * sends and receives here; the context itself remembers the collectives. Called with the library
 * lock. */
#ifndef ECCL_FAULT_HISTORY_H
#define ECCL_FAULT_HISTORY_H

#include "base/log.h"
#include "core/request.h"

#define CALL_TEXT_SIZE (SIGNATURE_TEXT_SIZE + 32)

void history_record_message(struct comm_shared *shared, const struct p2p_args *args);

/* As in "send(count=8, float32, peer=1, tag=0)". */
const char *history_message_text(const struct p2p_args *args, char text[CALL_TEXT_SIZE]);
/* The same, or as in "collective 7, barrier()". */
const char *history_request_text(const struct request *request, char text[CALL_TEXT_SIZE]);

/* A call on the request's stream that cannot start before the request has ended; or NULL. */
const struct request *history_queued_behind(const struct request *request);

/* The call that this rank issued last. */
void history_last_call(const struct comm_context *context, char text[CALL_TEXT_SIZE]);
/* The last call that `peer` is known to have made, because this rank has completed it and needed
 * the peer for that. */
void history_last_call_of(const struct comm_context *context, int peer, char text[CALL_TEXT_SIZE]);

/* Logs the last few calls, oldest first. */
void history_log(const struct comm_context *context, enum log_level level);

#endif
