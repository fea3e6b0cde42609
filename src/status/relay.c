#include "status/relay.h"

#include "status/report.h"
#include "status/state.h"

#define REMEMBERED_QUERIES 256

struct query {
  uint64_t time;
  uint64_t origin; /* the lowest rank on the asker's host, whose ranks are asked directly */
};

struct relayed {
  struct query query;
  uint64_t is_report;
  struct rank_report report;
};

struct routes {
  unsigned count;
  struct route {
    struct query query;
    int towards_asker; /* the peer that the query came from, or this rank */
  } latest[REMEMBERED_QUERIES];
  /* For each origin, the time of the newest query that `latest` has lost. If such a query counted
   * as new, the ranks could pass it round for ever. */
  uint64_t forgotten[];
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

static const struct route *find_route(const struct routes *routes, struct query query) {
  for (int i = 0; routes && i < REMEMBERED_QUERIES; i++)
    if (routes->latest[i].query.time == query.time &&
        routes->latest[i].query.origin == query.origin)
      return &routes->latest[i];
  return NULL;
}

/* Returns false if the query may have been here before, or if memory ran out. */
static bool add_route(struct comm_shared *shared, struct query query, int from) {
  struct routes *routes = shared->status->routes;
  if (!routes)
    routes = shared->status->routes =
        calloc(1, sizeof *routes + (size_t)shared->parent.size * sizeof *routes->forgotten);
  if (!routes || query.time <= routes->forgotten[query.origin] || find_route(routes, query))
    return false;
  struct route *oldest = &routes->latest[routes->count++ % REMEMBERED_QUERIES];
  if (oldest->query.time > routes->forgotten[oldest->query.origin])
    routes->forgotten[oldest->query.origin] = oldest->query.time;
  *oldest = (struct route){query, from};
  return true;
}

static bool are_on_one_host(const struct comm_shared *shared, int rank, int other) {
  return shared->table.infos[rank].host.memory == shared->table.infos[other].host.memory;
}

static bool flood(struct comm_shared *shared, int from, struct query query) {
  if (!add_route(shared, query, from))
    return false;
  for (int peer = 0; peer < shared->parent.size; peer++)
    if (peer != from && !are_on_one_host(shared, peer, (int)query.origin))
      send_if_connected(shared, peer, &(struct relayed){.query = query});
  return true;
}

void relay_start(struct comm_shared *shared, uint64_t query) {
  int origin = 0;
  while (!are_on_one_host(shared, origin, shared->parent.rank))
    origin++;
  flood(shared, shared->parent.rank, (struct query){query, (uint64_t)origin});
}

bool relay_receive(struct comm_shared *shared, int peer, const struct control_message *message,
                   uint64_t *query, struct rank_report *report) {
  struct relayed relayed;
  memcpy(&relayed, message->status, sizeof relayed);
  if (relayed.query.origin >= (uint64_t)shared->parent.size)
    return false;
  if (!relayed.is_report) {
    if (flood(shared, peer, relayed.query))
      send_if_connected(shared, peer, &(struct relayed){relayed.query, true, report_rank(shared)});
    return false;
  }
  const struct route *route = find_route(shared->status->routes, relayed.query);
  if (route)
    send_if_connected(shared, route->towards_asker, &relayed);
  *query = relayed.query.time;
  *report = relayed.report;
  return route && route->towards_asker == shared->parent.rank;
}
