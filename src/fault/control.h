/* The notices that ranks send each other beside their channels, and who deals with them. */
#ifndef ECCL_FAULT_CONTROL_H
#define ECCL_FAULT_CONTROL_H

#include "comm/agreement/state.h"
#include "fault/fault.h"

#include <string.h>

enum control_kind {
  CONTROL_FAILED,    /* the context has this error */
  CONTROL_REVOKED,   /* ... and so have the pairs */
  CONTROL_WITHDRAWN, /* a message has */
  CONTROL_PENDING,   /* some rank has, and will not complete the collectives from this one on */
  CONTROL_PROBE,     /* "I am waiting for you in this call" */
  CONTROL_LEAD,      /* the answer: who is holding things up */
  CONTROL_DIED,
  CONTROL_LEAVERS, /* some rank has left in good order since a death */
  CONTROL_SHRINK,
};

struct control_message {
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
    struct probe_reply {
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
static inline struct control_message control_of_kind(enum control_kind kind, bool of_pair) {
  struct control_message control;
  memset(&control, 0, sizeof control);
  control.kind = kind;
  control.of_pair = of_pair;
  return control;
}

void control_send(struct comm_shared *shared, int peer, const struct control_message *control);
/* To the neighbours, and to the other members that this process has links to. */
void control_spread(const struct comm_context *context, const struct control_message *control);

/* Ends the family on all ranks, for a fault of this rank's own. */
void fault_break(struct comm_shared *shared, const struct error *cause);
/* For an error that comes of a rank's end. */
void fault_raise_sparing_peers(struct comm_context *context, const struct error *error);
/* Makes it the pending error, unless there is one. */
void fault_note_pending(struct comm_context *context, const struct error *error,
                        enum log_level level);
/* Likewise for a rank that has died or failed, which also ends waits for any source. */
void fault_note_failed_peer(struct comm_context *context, const struct error *error);
/* Fit to be raised: without the communicator's name. */
struct error fault_pending_error(const struct comm_context *context);
/* Fails a send or receive, and not its context. */
void fault_raise_alone(struct request *request, const struct error *error);
void fault_on_error(struct comm_context *context, int peer, struct control_message *control);
void fault_on_probe(struct comm_context *context, int peer, const struct control_message *control);
void mismatch_check_probe(struct comm_context *context, int peer, const struct signature *call);
void detector_describe_death(const struct comm_shared *shared, struct error *error);
void detector_describe_finalized(const struct comm_shared *shared, int rank, struct error *error);
void detector_note_leavers(struct comm_shared *shared);
void detector_tell_deaths(struct comm_shared *shared, int peer);
void detector_on_died(struct comm_shared *shared, const struct control_message *control);
void watchdog_on_probe(struct comm_context *context, int peer);
void watchdog_on_lead(struct comm_shared *shared, int peer, const struct probe_reply *lead);

#endif
