/* A request is one collective, send or receive between the user's call and its completion.
 *
 * Its owner, a blocking call or a stream, fills in the first part and then takes two steps:
 *   submit  (comm_submit) fixes the request's place in the order of collectives or of matching;
 *   start   (task_start) says that its buffers are ready, which on a stream may be much later.
 * From submission until `done` is called, the request is guarded by its context's lock. */
#ifndef ECCL_CORE_REQUEST_H
#define ECCL_CORE_REQUEST_H

#include "base/list.h"
#include "core/call.h"
#include "core/context.h"

#include <assert.h>

enum request_kind { REQUEST_COLLECTIVE, REQUEST_SEND, REQUEST_RECEIVE };

/* How the program is waiting for a request, from the least urgent way to the most. A send or
 * receive that nobody waits for may stay unmatched for ever without being an error. */
enum waiting {
  WAITING_NONE,
  WAITING_POLL,    /* a query is looking at it right now */
  WAITING_TIMED,   /* in a wait that has a time limit of its own */
  WAITING_UNTIMED, /* in a wait without one, to which the communicator's timeout applies */
  WAITING_KINDS
};

/* A probe is a receive that leaves the message where it is. */
enum probe { PROBE_NONE, PROBE_WAITING, PROBE_ONCE };

/* The arguments of a send or receive. */
struct p2p_args {
  void *buffer;
  size_t count;
  ecclDataType_t type;
  int peer; /* a rank of the parent or ECCL_ANY_SOURCE; or ECCL_NO_PEER, if there is a status */
  int tag;
  bool sends;
  bool exact;    /* the count must equal the sender's, and is not just a capacity */
  uint8_t probe; /* an enum probe */
  ecclStatus_t *status;
};

struct request {
  enum request_kind kind;
  struct comm_context *context;
  union {
    struct call call;
    struct p2p_args args; /* a matched receive takes the count and tag of its message */
  };
  /* Called once, with the lock, and may free the request. `error` is NULL for a success. A request
   * can fail before it is started. */
  void (*done)(struct request *request, const struct error *error);
  void *owner; /* for the owner's use */

  /* Submission resets these four. The owner may set them before it starts the request. */
  struct staging *staging; /* NULL unless the buffers are on a device; see core/staging.h */
  enum waiting (*waiting)(const struct request *request); /* NULL means WAITING_UNTIMED */
  int timeout_ms;     /* ECCL_CONFIG_UNDEF_INT means the context's timeout */
  const void *stream; /* only compared, to say in errors what is queued behind what; or NULL */

  /* The rest is not for the owner. */
  struct task *task;
  struct list link; /* in the context's `collectives` or the communicator's `messages` */
  int peer;         /* whom it waits for: a rank of the parent, or ECCL_ANY_SOURCE */
  bool started, failed;
  bool has_caller; /* it is a blocking call, made by this thread: */
  pthread_t caller;
  struct error *own_error; /* from malloc, if it has failed while its context has not */
  /* For the watchdog. */
  int64_t stalled_since; /* the task sets it to 0 whenever the request makes progress */
  int64_t awaited_since; /* 0 unless it was WAITING_UNTIMED at the last inspection */
  bool has_warned;
  uint32_t trace_track; /* counts from 1; 0 for none */
};

/* The error that the request has failed with, or is about to; its result is ecclSuccess if none. */
static inline const struct error *request_error(const struct request *request) {
  return request->own_error ? request->own_error : &request->context->error;
}

/* For the owner of a submitted request, if it is about to wait for it. */
static inline void request_note_caller(struct request *request) {
  request->has_caller = true;
  request->caller = pthread_self();
}

static inline int request_timeout_ms(const struct request *request) {
  return request->timeout_ms == ECCL_CONFIG_UNDEF_INT ? request->context->timeout_ms
                                                      : request->timeout_ms;
}

/* How the owner is waiting for it. */
static inline enum waiting request_owner_waiting(const struct request *request) {
  return request->waiting ? request->waiting(request) : WAITING_UNTIMED;
}

/* Likewise, but a finalize or destroy of the communicator also counts as waiting. */
static inline enum waiting request_waiting(const struct request *request) {
  const struct comm_context *context = request->context;
  bool is_flushing = context->flushers || context->shared->parent.flushers;
  return is_flushing ? WAITING_UNTIMED : request_owner_waiting(request);
}

/* The oldest send or receive that the program is waiting for, among the first `most`; or NULL. */
static inline const struct request *first_awaited_message(const struct comm_shared *shared,
                                                          int most) {
  LIST_FOR_EACH(struct request, request, &shared->messages, link) {
    if (most-- == 0)
      break;
    if (request->started && request_waiting(request) >= WAITING_TIMED)
      return request;
  }
  return NULL;
}

static inline size_t p2p_args_bytes(const struct p2p_args *args) {
  return args->count * type_size(args->type);
}

#endif
