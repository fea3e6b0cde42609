/* Connects a client to the root, and explains why if it cannot. Called by bootstrap/client.c; it
 * belongs to the client's thread.
 *
 * The root of a static id may not have started yet, may be left over from another run, or may
 * belong to another user. This module waits for the first case and detects the other two. */
#ifndef ECCL_BOOTSTRAP_ROOT_CONNECTOR_H
#define ECCL_BOOTSTRAP_ROOT_CONNECTOR_H

#include "bootstrap/id.h"
#include "bootstrap/protocol.h"
#include "net/connector.h"

struct root_connector {
  /* The caller fills in these five. One of the callbacks is called, once, from the event loop. */
  const struct unique_id *id;
  uint64_t job; /* see rank_lock_job */
  int64_t deadline;
  void (*connected)(struct root_connector *to_root, struct session session); /* takes it over */
  void (*failed)(struct root_connector *to_root, const struct error *error);

  bool is_active, has_connected;
  struct rank_name root_name; /* until the root sends its own */
  struct connector connector;
  struct watcher warning;

  /* Only for a static id. */
  struct watcher retry;
  struct error refusal; /* by a root with another token */
  int64_t refusal_deadline;
};

/* `model` has all but the route and the callback. `network` is from this process's struct host.
 * `holds_root`: the root is in this process. */
void root_connector_start(struct root_connector *to_root, struct event_loop *loop,
                          const struct connector *model, uint64_t network, bool holds_root);
/* Makes no callback. */
void root_connector_stop(struct root_connector *to_root);

#endif
