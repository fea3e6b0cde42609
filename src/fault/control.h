/* The notices that ranks send each other beside their channels, and who deals with them. */
#ifndef ECCL_FAULT_CONTROL_H
#define ECCL_FAULT_CONTROL_H

#include "comm/agreement/state.h"
#include "fault/fault.h"

#include <string.h>

enum notice_kind {
  NOTICE_FAILED,    /* the context has this error */
  NOTICE_REVOKED,   /* ... and so have the pairs */
  NOTICE_WITHDRAWN, /* a message has */
  NOTICE_PENDING,   /* some rank has, and will not complete the collectives from this one on */
  NOTICE_PROBE,     /* "I am waiting for you in this call" */
  NOTICE_LEAD,      /* the answer: who is holding things up */
  NOTICE_DIED,
  NOTICE_LEAVERS, /* some rank has left in good order since a death */
  NOTICE_SHRINK,
};

struct notice {
  uint8_t kind;
  uint8_t of_pair;
  union {
    struct {
      struct error error;
      int32_t first_dead; /* or -1; its own notice may have gone out before this link was made */
      uint32_t collective;
      uint32_t message_id;
      uint8_t by_sender;
      uint8_t spares_peers;
    };
    struct {
      struct signature call;
      uint8_t has_call;
    } probe;
    struct lead {
      int32_t rank;
      uint32_t state;
      char last_call[CALL_TEXT_SIZE];
    } lead;
    struct {
      int32_t rank;
      int32_t witness; /* alive at the time */
    } died;
    struct shrink_message shrink;
  };
};

/* All of it is zeroed, since all of it travels. */
static inline struct notice notice_of_kind(enum notice_kind kind, bool of_pair) {
  struct notice notice;
  memset(&notice, 0, sizeof notice);
  notice.kind = kind;
  notice.of_pair = of_pair;
  return notice;
}

void notice_send(struct family *family, int peer, const struct notice *notice);
/* To the neighbours, and to the other members that this process has links to. */
void notice_spread(const struct context *context, const struct notice *notice);

/* Ends the family on all ranks, for a fault of this rank's own. */
void failure_break(struct family *family, const struct error *cause);
/* For an error that comes of a rank's end. */
void failure_raise_sparing_peers(struct context *context, const struct error *error);
/* Makes it the pending error, unless there is one. */
void failure_note_pending(struct context *context, const struct error *error, enum log_level level);
/* Likewise for a rank that has died or failed, which also ends waits for any source. */
void failure_note_failed_peer(struct context *context, const struct error *error);
/* Fit to be raised: without the communicator's name. */
struct error failure_pending_error(const struct context *context);
/* Fails a send or receive, and not its context. */
void failure_raise_alone(struct request *request, const struct error *error);
void failure_on_error(struct context *context, int peer, struct notice *notice);
void failure_on_probe(struct context *context, int peer, const struct notice *notice);
void mismatch_check_probe(struct context *context, int peer, const struct signature *call);
void departure_describe_death(const struct family *family, struct error *error);
void departure_describe_finalized(const struct family *family, int rank, struct error *error);
void departure_note_leavers(struct family *family);
void departure_tell_deaths(struct family *family, int peer);
void departure_on_died(struct family *family, const struct notice *notice);
void stall_on_probe(struct context *context, int peer);
void stall_on_lead(struct family *family, int peer, const struct lead *lead);

#endif
