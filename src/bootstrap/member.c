#include "bootstrap/member.h"

#include "base/numbers.h"
#include "bootstrap/rank_lock.h"
#include "net/socket_owner.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A parent that is gone may have left over another rank's failure, which the root then passes on.
 */
#define SUSPICION_TIME (300 * MILLISECOND)
/* The root that refuses a rank may be left over from another run, and then shares its port with
 * this run's. So the rank calls again for this long, which is its own rank 0's time to start. */
#define REFUSAL_TIME (3 * SECOND)
#define RECHECK_INTERVAL (50 * MILLISECOND)

/* ---- Concluding ---- */

/* A dial to the root goes on, so that the root hears too. */
static void conclude(struct member *member, const struct error *outcome, const struct error *news) {
  if (member->is_concluded)
    return;
  member->is_concluded = true;
  member->outcome = *outcome;
  member->news = *news;
  listener_close(&member->listener);
  connector_stop(&member->parent_connector);
  trigger_drop(&member->warning);
  trigger_drop(&member->suspicion);
  ties_part(&member->ties, news->result ? news : NULL);
  member->root = member->parent = NULL;
}

void member_fail(struct member *member, const struct error *error, ecclResult_t their_result) {
  struct error news;
  error_describe(&news, their_result, "%s failed during start-up: %s", member->name.text,
                 error->text);
  conclude(member, error, &news);
}

static void fail_for_resources(struct member *member, const char *action) {
  struct error error;
  error_describe_system(&error, "%s", action);
  member_fail(member, &error, ecclRemoteError);
}

void member_time_out(struct member *member) {
  char report[SETTING_TEXT_SIZE];
  struct error cause;
  if (!member->has_reached_root)
    error_describe(&cause, ecclTimeout, "%s never arrived or cannot be reached (%s)",
                   member->root_name.text, connector_report(&member->root_connector, report));
  else
    error_describe(&cause, ecclTimeout, "%s does not answer",
                   (member->parent ? member->parent : member->root)->name.text);
  error_describe(&cause, ecclTimeout, "start-up timed out after %g s: %s",
                 member->rendezvous->timeout_ms / 1e3, cause.text);
  conclude(member, &cause, &cause);
}

bool member_has_more_to_say(const struct member *member) {
  return member->ties.count || member->root_connector.is_active ||
         (member->refusal.result && member->recheck.due != NEVER);
}

/* ---- Messages ---- */

static size_t infos_bytes(const struct member *member) {
  return (size_t)member->rendezvous->size * sizeof *member->infos;
}

static void settle_below(struct member *member, struct tie *parent) {
  member->parent = parent;
  LOG(LOG_TRACE, "rank %d has arrived, and waits for news from %s", member->rendezvous->rank,
      parent->name.text);
}

static void take_place(struct member *member, const struct placement *placement) {
  member->is_placed = true;
  if (!placement->has_children)
    listener_close(&member->listener);
  if (!placement->must_move) {
    settle_below(member, member->root);
    return;
  }
  member->parent_name = placement->parent_name;
  member->parent_connector.route = route_to(&placement->parent, member->request.info.host.network);
  connector_start(&member->parent_connector, &member->reactor);
}

static void take_infos(struct member *member, const struct peer_info *infos) {
  const struct rendezvous *rendezvous = member->rendezvous;
  if (!(member->infos = malloc(infos_bytes(member)))) {
    fail_for_resources(member, "cannot keep the addresses of the ranks");
    return;
  }
  memcpy(member->infos, infos, infos_bytes(member));
  ties_send_to_children(&member->ties, MESSAGE_PEER_INFOS, infos, infos_bytes(member));
  int32_t rank = rendezvous->rank;
  struct error error;
  if (rendezvous->prepare(rendezvous->argument, infos, &error) == ecclSuccess)
    tie_send(member->parent, MESSAGE_READY, &rank, sizeof rank);
  else /* Ranks that disagree all get the same result, whichever notices first. */
    member_fail(member, &error,
                error.result == ecclInvalidUsage ? ecclInvalidUsage : ecclRemoteError);
}

static bool hear(struct tie *tie, enum message_kind kind, const void *payload) {
  static const struct error success;
  struct member *member = CONTAINER_OF(tie->ties, struct member, ties);
  if (kind == MESSAGE_PLACE && tie == member->root && member->has_sent_join && !member->is_placed) {
    take_place(member, payload);
  } else if (kind == MESSAGE_PEER_INFOS && tie == member->parent && !member->infos) {
    take_infos(member, payload);
  } else if (kind == MESSAGE_READY && tie->is_child && member->infos) {
    tie_send(member->parent, MESSAGE_READY, payload, sizeof(int32_t));
  } else if (kind == MESSAGE_START && tie == member->parent && member->infos) {
    ties_send_to_children(&member->ties, MESSAGE_START, NULL, 0);
    if (member->id.is_standing)
      rank_lock_take(&member->id, member->rendezvous->rank, member->rendezvous->size,
                     &member->request.info);
    conclude(member, &success, &success);
  } else {
    return false;
  }
  return true;
}

static void hear_failure(struct tie *tie, const struct error *failure) {
  /* Until a child has said its name the root watches it, and it may leave on the root's word. */
  if (!tie->is_child || tie->is_named)
    conclude(CONTAINER_OF(tie->ties, struct member, ties), failure, failure);
}

/* ---- Calling ---- */

static struct tie *introduce_self(struct member *member, int socket, const struct name *other) {
  struct tie *tie = tie_open(&member->ties, socket, &member->root_connector.hello);
  if (!tie) {
    fail_for_resources(member, "cannot keep a connection");
    return NULL;
  }
  tie->name = *other;
  tie_send(tie, MESSAGE_NAME, &member->name, sizeof member->name);
  return tie;
}

static void explain_absent_root(struct member *member) {
  const struct connector *connector = &member->root_connector;
  char report[SETTING_TEXT_SIZE];
  struct error error;
  errno = connector->reason;
  if (socket_lacks_resources())
    error_describe_system(&error, "cannot connect to %s", member->root_name.text);
  else if (connector->reason == EPROTONOSUPPORT)
    describe_other_version(&error, &connector->hello, connector->listener_version);
  else
    error_describe(&error, ecclRemoteError,
                   "%s has ended, or its id is already used, or ECCL_SOCKET_IFNAME there must name "
                   "a network that this host shares (%s)",
                   member->root_name.text, connector_report(connector, report));
  member_fail(member, &error, ecclRemoteError);
}

static void stop_calling_root(struct member *member, const struct error *error) {
  member_fail(member, error, ecclRemoteError);
  connector_stop(&member->root_connector);
  trigger_drop(&member->recheck);
}

static void note_refusal(struct member *member) {
  if (member->refusal.result)
    return;
  char report[SETTING_TEXT_SIZE];
  error_describe(&member->refusal, ecclInvalidUsage,
                 "the job at ECCL_COMM_ID %s, or is another run than the one that started this "
                 "process (%s)",
                 member->id.needs_same_user ? "has an ECCL_TOKEN, belongs to another user"
                                            : "has another ECCL_TOKEN",
                 connector_report(&member->root_connector, report));
  member->refusal_deadline = clock_earlier(member->deadline, clock_now() + REFUSAL_TIME);
}

static void recheck_root(struct trigger *recheck) {
  struct member *member = CONTAINER_OF(recheck, struct member, recheck);
  const struct rendezvous *rendezvous = member->rendezvous;
  struct connector *connector = &member->root_connector;
  struct error error;
  trigger_schedule(recheck, clock_now() + RECHECK_INTERVAL);
  if (rank_lock_check(&member->id, rendezvous->rank, rendezvous->size, &error))
    stop_calling_root(member, &error);
  else if (clock_now() >= member->refusal_deadline && !connector_has_greeted(connector))
    stop_calling_root(member, &member->refusal);
  else if (!connector->is_active)
    connector_start(connector, &member->reactor);
}

static enum socket_owner owner_of(const struct member *member, int socket) {
  return member->id.needs_same_user ? socket_peer_owner(socket) : OWNER_SAME_USER;
}

static void reject_root(struct member *member, enum socket_owner owner) {
  struct error error;
  if (owner == OWNER_UNKNOWN)
    error_describe_system(&error, "cannot tell which user listens at ECCL_COMM_ID");
  else
    error_describe(&error, ecclInvalidUsage,
                   "port %d of ECCL_COMM_ID belongs to another user; choose another port, or set "
                   "ECCL_TOKEN on all ranks",
                   member->id.root.port);
  stop_calling_root(member, &error);
}

static void reach_root(struct connector *connector, int socket) {
  struct member *member = CONTAINER_OF(connector, struct member, root_connector);
  if (socket < 0 && connector->reason == EACCES && member->id.is_standing) {
    note_refusal(member);
    return;
  }
  trigger_drop(&member->recheck);
  if (socket < 0) {
    explain_absent_root(member);
    return;
  }
  enum socket_owner owner = owner_of(member, socket);
  if (owner == OWNER_OTHER_USER || owner == OWNER_UNKNOWN) {
    descriptor_close(&socket);
    reject_root(member, owner);
    return;
  }
  member->has_reached_root = true;
  trigger_drop(&member->warning);
  struct tie *tie = introduce_self(member, socket, &member->root_name);
  if (member->is_concluded) {
    ties_part(&member->ties, &member->news);
    return;
  }
  member->root = tie;
  /* A root that has hung up cannot be checked. It may still say why, but cannot be joined. */
  if (owner == OWNER_CLOSED)
    return;
  member->has_sent_join = true;
  if (member->deadline != NEVER)
    member->request.time_left_ms =
        (int32_t)size_max(1, (size_t)clock_poll_timeout(member->deadline));
  tie_send(tie, MESSAGE_JOIN, &member->request, sizeof member->request);
}

static void reach_parent(struct connector *connector, int socket) {
  struct member *member = CONTAINER_OF(connector, struct member, parent_connector);
  errno = socket < 0 ? connector->reason : 0;
  if (socket < 0 || owner_of(member, socket) != OWNER_SAME_USER) {
    descriptor_close(&socket);
    if (socket_lacks_resources())
      fail_for_resources(member, "cannot connect to another rank");
    else
      trigger_schedule(&member->suspicion, clock_now() + SUSPICION_TIME);
    return;
  }
  struct tie *parent = introduce_self(member, socket, &member->parent_name);
  if (!parent)
    return;
  settle_below(member, parent);
  tie_send(member->root, MESSAGE_MOVED, NULL, 0);
  tie_part(member->root);
  member->root = NULL;
}

static void blame_parent(struct trigger *suspicion) {
  struct member *member = CONTAINER_OF(suspicion, struct member, suspicion);
  char report[SETTING_TEXT_SIZE];
  struct error error;
  error_describe(&error, ecclRemoteError,
                 "%s has died, or %s cannot reach it; see ECCL_SOCKET_IFNAME and ECCL_PORT_RANGE "
                 "(%s)",
                 member->parent_name.text, member->name.text,
                 connector_report(&member->parent_connector, report));
  conclude(member, &error, &error);
}

static void warn(struct trigger *warning) {
  struct member *member = CONTAINER_OF(warning, struct member, warning);
  char report[SETTING_TEXT_SIZE];
  LOG(LOG_WARN, "rank %d is still waiting for %s (%s)", member->rendezvous->rank,
      member->root_name.text, connector_report(&member->root_connector, report));
}

/* ---- Being called ---- */

static void report_exhaustion(struct listener *listener) {
  fail_for_resources(CONTAINER_OF(listener, struct member, listener), "cannot accept other ranks");
}

static void adopt(struct listener *listener, int socket, const struct hello *hello) {
  struct member *member = CONTAINER_OF(listener, struct member, listener);
  if (hello->size != member->rendezvous->size || ties_find(&member->ties, hello)) {
    descriptor_close(&socket);
    return;
  }
  listener_answer(socket, REPLY_WELCOME);
  struct tie *tie = tie_open(&member->ties, socket, hello);
  if (!tie) {
    report_exhaustion(listener);
    return;
  }
  tie->is_child = true;
  if (member->infos)
    tie_send(tie, MESSAGE_PEER_INFOS, member->infos, infos_bytes(member));
}

static ecclResult_t open_relay(struct member *member, struct error *error) {
  static const struct listener_events events = {adopt, NULL, report_exhaustion};
  struct listen_address *relay = &member->request.relay;
  struct settings settings;
  int listen_socket = -1;
  TRY(settings_read(&settings, error));
  if (listen_address_is_loopback_only(&member->id.root))
    *relay = member->id.root;
  else
    TRY(listen_address_discover(&settings, member->request.info.host.network, relay, error));
  TRY(socket_listen_tcp(listen_address_is_loopback_only(relay), settings.ports, &listen_socket,
                        &relay->port, error));
  TRY(listener_open(&member->listener, &member->reactor, listen_socket,
                    &member->id.credentials.token, &events, error));
  member->listener.needs_same_user = member->id.needs_same_user;
  return ecclSuccess;
}

/* ---- Life ---- */

static void call_root(struct member *member) {
  const struct rendezvous *rendezvous = member->rendezvous;
  const struct peer_info *info = &member->request.info;
  struct hello hello = {.credentials = {WIRE_MAGIC, WIRE_VERSION, member->id.credentials.token},
                        .process =
                            hash_bytes(info->host.network, &info->host.pid, sizeof info->host.pid),
                        .serial = info->table_id,
                        .rank = rendezvous->rank,
                        .size = rendezvous->size};
  member->parent_connector = (struct connector){.hello = hello, .done = reach_parent};
  member->root_connector =
      (struct connector){.route = route_to(&member->id.root, info->host.network),
                         .hello = hello,
                         .persists = member->id.is_standing && rendezvous->rank != 0,
                         .done = reach_root};
  /* Behind address translation, a host may not reach itself at the address that the others use. */
  struct dial_route *route = &member->root_connector.route;
  if (member->request.holds_root && member->id.root.network != info->host.network)
    route->addresses[route->count++] = address_loopback();
  connector_start(&member->root_connector, &member->reactor);
}

ecclResult_t member_open(struct member *member, const struct rendezvous *rendezvous,
                         bool holds_root, struct error *error) {
  memset(member, 0, sizeof *member);
  member->rendezvous = rendezvous;
  memcpy(&member->id, rendezvous->id, sizeof member->id);
  if (member->id.is_standing)
    TRY(rank_lock_check(&member->id, rendezvous->rank, rendezvous->size, error));
  TRY(reactor_open(&member->reactor, error));
  member->name = name_of_rank(rendezvous->rank, &rendezvous->own_info->host);
  snprintf(member->root_name.text, sizeof member->root_name.text, "%s",
           member->id.is_standing ? "rank 0" : "the process that made the id (usually rank 0)");
  member->request.timeout_ms = rendezvous->timeout_ms;
  member->request.holds_root = holds_root;
  member->request.info = *rendezvous->own_info;
  member->deadline = clock_deadline(clock_now(), rendezvous->timeout_ms);
  ties_init(&member->ties, &member->reactor, hear, hear_failure);
  trigger_init(&member->suspicion, &member->reactor, blame_parent);
  trigger_init(&member->warning, &member->reactor, warn);
  trigger_schedule(&member->warning, clock_now() + WARNING_TIME);
  trigger_init(&member->recheck, &member->reactor, recheck_root);
  member->refusal_deadline = NEVER;
  if (member->id.is_standing)
    trigger_schedule(&member->recheck, clock_now() + RECHECK_INTERVAL);
  call_root(member);
  struct error failure;
  if (rendezvous->size > FAN_OUT && open_relay(member, &failure))
    member_fail(member, &failure, ecclRemoteError);
  return ecclSuccess;
}

void member_close(struct member *member) {
  connector_stop(&member->root_connector);
  ties_close(&member->ties);
  reactor_close(&member->reactor);
  free(member->infos);
}
