/* A request is one call on its way through the engine. Its owner fills in the first part, submits
 * it, which fixes its place in the order of matching, and starts it when its buffers are ready.
 * Called with the library lock. */
#ifndef ECCL_CORE_REQUEST_H
#define ECCL_CORE_REQUEST_H

#include "base/list.h"
#include "core/call.h"

enum request_kind { REQUEST_COLLECTIVE, REQUEST_SEND, REQUEST_RECEIVE };

/* How a send or receive is waited for, from the least urgent way to the most. */
enum waiting {
  WAITING_NONE,
  WAITING_POLL,    /* a query is looking at it right now */
  WAITING_TIMED,   /* by a wait that has a limit of its own */
  WAITING_UNTIMED, /* only this has the communicator's deadline */
  WAITING_KINDS
};

enum message_phase {
  PHASE_HELD,      /* a send that its peer has not heard of */
  PHASE_ANNOUNCE,  /* ... and is queued to tell it */
  PHASE_OFFERED,   /* a send that waits for its grant */
  PHASE_STREAM,    /* a granted send */
  PHASE_POSTED,    /* a receive without a message */
  PHASE_MATCHED,   /* ... with one */
  PHASE_GRANT,     /* a receive that is queued to ask for the data */
  PHASE_RECEIVING, /* ... and has asked */
  PHASE_LANDING,   /* a staged receive that needs nothing more of its peer */
};

/* What a receive asks of the sender. */
enum grant {
  GRANT_ALL,
  GRANT_WITHOUT_LOANS, /* it is staged, so it takes only frames that it can borrow */
  GRANT_THE_REST,      /* it is taking the chunk that was lent with the offer */
};

/* The arguments of a send or receive. */
struct p2p_args {
  void *buffer;
  size_t count;
  ecclDataType_t type;
  int peer; /* a rank of the family, or ECCL_ANY_SOURCE */
  int tag;
  bool sends;
  bool exact; /* the count must equal the sender's */
  ecclStatus_t *status;
};

struct message {
  struct p2p_args args; /* a receive's count and tag become those of the message that it matches */

  /* The engine's. */
  struct list member; /* of the post office */
  enum message_phase phase;
  struct p2p_peer *with;
  struct unexpected_message *unexpected;
  uint32_t id;
  size_t bytes, bytes_done;
  bool packed;
  bool is_declined; /* a send that its finalized peer has no receive for */
  bool is_stranded; /* it can no longer complete, and fails once it is queried or waited for */
  enum grant grant;
  struct send_request send;
};

struct request {
  enum request_kind kind;
  struct comm_context *context;
  /* Called once, with the lock, and may free the request. `error` is NULL for a success. A request
   * can fail before it starts. */
  void (*done)(struct request *request, const struct error *error);
  void *owner; /* for the owner's own use */
  /* Both are NULL from its submission on, unless the owner sets them. */
  struct staging *staging;
  enum waiting (*waiting)(const struct request *request); /* NULL stands for WAITING_UNTIMED */
  int timeout_ms; /* ECCL_CONFIG_UNDEF_INT, for the context's, unless the owner sets it */
  union {
    struct call call;
    struct message message;
  };

  /* The engine's. */
  struct list link;
  bool started, failed, warned;
  struct error *own_error; /* from malloc, if it fails without its context */
  uint32_t track;          /* in the trace, from 1 */
  int64_t stalled_since;   /* 0 if it has moved since it was last inspected */
  int64_t awaited_since;   /* 0 if it had no deadline then */
};

void request_submit(struct request *request);
void request_start(struct request *request);
/* Of one that has failed. */
const struct error *request_error(const struct request *request);
int request_timeout_ms(const struct request *request);
/* By its owner, or by a finalize or destroy. */
enum waiting request_waiting(const struct request *request);

static inline enum waiting request_owner_waiting(const struct request *request) {
  return request->waiting ? request->waiting(request) : WAITING_UNTIMED;
}

#endif
