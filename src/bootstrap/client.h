/* A rank's side of bootstrap/protocol.h. Called by bootstrap/bootstrap.c, which runs the client's
 * event loop until `tree.is_finished`. A client belongs to the thread that is joining. */
#ifndef ECCL_BOOTSTRAP_CLIENT_H
#define ECCL_BOOTSTRAP_CLIENT_H

#include "bootstrap/args.h"
#include "bootstrap/root_connector.h"
#include "bootstrap/tree.h"

struct client {
  const struct bootstrap_args *args;
  struct unique_id id;
  struct join_request request;
  int64_t deadline;
  struct bootstrap_tree tree;
  struct error error; /* the result for the caller, once the tree has finished */

  struct root_connector root_connector;
  struct connector parent_connector;
  struct watcher parent_timeout; /* runs after the parent could not be reached */
  struct rank_name parent_name;
  /* Equal for a child of the root. Invalid once the tree has finished. */
  struct neighbour *root, *parent;
  bool awaits_placement;
  struct peer_info *infos; /* NULL until all ranks have joined */
};

/* Starts to join. `holds_root`: the root is a thread of this process. */
ecclResult_t client_open(struct client *client, const struct bootstrap_args *args, bool holds_root,
                         struct error *error);
void client_close(struct client *client);

/* Finishes with an error of this rank's own. The other ranks get ecclRemoteError. */
void client_fail(struct client *client, const struct error *error);
void client_time_out(struct client *client);
/* After it has finished: whether the root or a neighbour has yet to be sent the result. */
bool client_has_unsent_messages(const struct client *client);

#endif
