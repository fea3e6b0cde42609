#include "status/relay.h"

#include "status/report.h"
#include "status/state.h"

struct relayed {
  uint64_t query;
  uint64_t asker_host; /* its ranks are asked directly */
  uint64_t is_report;
  struct rank_report report;
};

_Static_assert(sizeof(struct relayed) <= sizeof(struct control_message){0}.status,
               "it must fit a control message");

static void send_if_connected(struct comm_shared *shared, int peer, const struct relayed *relayed) {
  if (peer == shared->parent.rank || comm_shared_peer_status(shared, peer) ||
      !peer_table_is_connected(&shared->table, peer))
    return;
  struct control_message message = control_message(CONTROL_STATUS, false);
  memcpy(message.status, relayed, sizeof *relayed);
  control_send(shared, peer, &message);
}

static const struct route *find_route(const struct comm_status *status, uint64_t query) {
  for (int i = 0; i < REMEMBERED_QUERIES; i++)
    if (status->routes[i].query == query)
      return &status->routes[i];
  return NULL;
}

/* Returns false if the query has been here before. */
static bool flood(struct comm_shared *shared, int from, const struct relayed *query) {
  struct comm_status *status = shared->status;
  if (find_route(status, query->query))
    return false;
  status->routes[status->route_count++ % REMEMBERED_QUERIES] = (struct route){query->query, from};
  for (int peer = 0; peer < shared->parent.size; peer++)
    if (peer != from && shared->table.infos[peer].host.memory != query->asker_host)
      send_if_connected(shared, peer, query);
  return true;
}

void relay_start(struct comm_shared *shared, uint64_t query) {
  flood(shared, shared->parent.rank,
        &(struct relayed){.query = query, .asker_host = shared->table.info.host.memory});
}

bool relay_receive(struct comm_shared *shared, int peer, const struct control_message *message,
                   uint64_t *query, struct rank_report *report) {
  struct relayed relayed;
  memcpy(&relayed, message->status, sizeof relayed);
  if (!relayed.is_report) {
    if (flood(shared, peer, &relayed))
      send_if_connected(shared, peer,
                        &(struct relayed){relayed.query, 0, true, report_rank(shared)});
    return false;
  }
  const struct route *route = find_route(shared->status, relayed.query);
  if (route)
    send_if_connected(shared, route->towards_asker, &relayed);
  *query = relayed.query;
  *report = relayed.report;
  return route && route->towards_asker == shared->parent.rank;
}
