/* The root's side of bootstrap/protocol.h. */
#ifndef ECCL_BOOTSTRAP_ROOT_SERVER_H
#define ECCL_BOOTSTRAP_ROOT_SERVER_H

#include "bootstrap/rank_table.h"
#include "bootstrap/tree.h"
#include "net/listener.h"

enum root_server_phase {
  ROOT_SERVER_VACANT,
  ROOT_SERVER_BUSY,
  ROOT_SERVER_FAILED, /* those that had come know why; it stays to tell the rest */
  ROOT_SERVER_OVER
};

struct root_server {
  _Atomic enum root_server_phase phase; /* for other threads too */
  struct listener listener;
  int lock; /* from rank_lock_take_root, or -1; closed with the lobby */
  struct bootstrap_tree tree;
  struct rank_table rank_table;
  struct rank_name name; /* of the rank in the root's process, once that has joined */
  struct error failure;

  int callers, expected_callers;
  uint64_t processes[MAX_RANKS]; /* the last to call as each rank */
  struct watcher warning, deadline;
  int timeout_ms;
};

/* Takes over `listener`, even when it fails. */
ecclResult_t root_server_open(struct root_server *root_server, struct event_loop *loop,
                              int listen_socket, const struct secret *token, struct error *error);
/* Handles one event; false if there was none by the deadline. */
bool root_server_step(struct root_server *root_server, int64_t deadline);
/* Takes no more callers, and so is soon over. */
void root_server_dismiss(struct root_server *root_server);
void root_server_close(struct root_server *root_server);

#endif
