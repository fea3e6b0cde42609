/* A rank's side of bootstrap/protocol.h. */
#ifndef ECCL_BOOTSTRAP_MEMBER_H
#define ECCL_BOOTSTRAP_MEMBER_H

#include "bootstrap/id.h"
#include "bootstrap/rendezvous.h"
#include "bootstrap/tie.h"
#include "net/connector.h"
#include "net/listener.h"

struct member {
  const struct rendezvous *rendezvous;
  struct unique_id id;
  struct name name, root_name;
  struct join_request request;
  int64_t deadline;

  struct reactor reactor;
  struct connector root_connector, parent_connector;
  struct listener listener; /* for its children */
  struct ties ties;
  struct tie *root, *parent; /* the same tie for a child of the root */
  bool has_reached_root, has_sent_join, is_placed;
  struct name parent_name;
  struct trigger warning, suspicion;
  struct peer_info *infos;

  /* Until the root of a standing id is reached. */
  struct trigger recheck;
  struct error refusal; /* by a root with another token */
  int64_t refusal_deadline;

  bool is_concluded;
  struct error outcome; /* for the caller */
  struct error news;    /* for the other ranks */
};

/* Starts to join. `holds_root`: the root is a thread of this process. */
ecclResult_t member_open(struct member *member, const struct rendezvous *rendezvous,
                         bool holds_root, struct error *error);
/* Only once it has concluded. */
void member_close(struct member *member);

/* Concludes with an error of this rank's own; the others get `their_result`. */
void member_fail(struct member *member, const struct error *error, ecclResult_t their_result);
void member_time_out(struct member *member);
/* Whether someone has yet to hear the news. */
bool member_has_more_to_say(const struct member *member);

#endif
