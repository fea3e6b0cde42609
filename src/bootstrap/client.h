/* A rank's side of bootstrap/protocol.h. */
#ifndef ECCL_BOOTSTRAP_CLIENT_H
#define ECCL_BOOTSTRAP_CLIENT_H

#include "bootstrap/bootstrap.h"
#include "bootstrap/id.h"
#include "bootstrap/tree.h"
#include "net/connector.h"
#include "net/listener.h"

struct client {
  const struct bootstrap_args *args;
  struct unique_id id;
  struct rank_name name, root_name;
  struct join_request request;
  int64_t deadline;

  struct event_loop loop;
  struct connector root_connector, parent_connector;
  struct listener listener; /* for its children */
  struct bootstrap_tree tree;
  struct neighbour *root, *parent; /* the same tie for a child of the root */
  bool has_reached_root, has_sent_join, is_placed;
  struct rank_name parent_name;
  struct watcher warning, suspicion;
  struct peer_info *infos;

  /* Until the root of a standing id is reached. */
  struct watcher recheck;
  struct error refusal; /* by a root with another token */
  int64_t refusal_deadline;

  bool is_concluded;
  struct error result;     /* for the caller */
  struct error peer_error; /* for the other ranks */
};

/* Starts to join. `holds_root`: the root is a thread of this process. */
ecclResult_t client_open(struct client *client, const struct bootstrap_args *args, bool holds_root,
                         struct error *error);
/* Only once it has concluded. */
void client_close(struct client *client);

/* Concludes with an error of this rank's own; the others get `their_result`. */
void client_fail(struct client *client, const struct error *error, ecclResult_t their_result);
void client_time_out(struct client *client);
/* Whether someone has yet to hear the news. */
bool client_has_more_to_say(const struct client *client);

#endif
