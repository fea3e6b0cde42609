/* The root's side of bootstrap/protocol.h. */
#ifndef ECCL_BOOTSTRAP_GATHERING_H
#define ECCL_BOOTSTRAP_GATHERING_H

#include "bootstrap/roster.h"
#include "bootstrap/tie.h"
#include "net/listener.h"

enum gathering_phase {
  GATHERING_VACANT,
  GATHERING_BUSY,
  GATHERING_FAILED, /* those that had come know why; it stays to tell the rest */
  GATHERING_OVER
};

struct gathering {
  _Atomic enum gathering_phase phase; /* for other threads too */
  struct listener listener;
  int lock; /* from rank_lock_take_root, or -1; closed with the lobby */
  struct ties ties;
  struct roster roster;
  struct name name; /* of the rank in the root's process, once that has joined */
  struct error failure;

  int callers, expected_callers;
  uint64_t processes[MAX_RANKS]; /* the last to call as each rank */
  struct trigger warning, deadline;
  int timeout_ms;
};

/* Takes over `listener`, even when it fails. */
ecclResult_t gathering_open(struct gathering *gathering, struct reactor *reactor, int listen_socket,
                            const struct secret *token, struct error *error);
/* Handles one event; false if there was none by the deadline. */
bool gathering_step(struct gathering *gathering, int64_t deadline);
/* Takes no more callers, and so is soon over. */
void gathering_dismiss(struct gathering *gathering);
void gathering_close(struct gathering *gathering);

#endif
