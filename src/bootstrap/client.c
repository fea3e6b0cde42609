#include "bootstrap/client.h"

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
static void conclude(struct client *client, const struct error *result,
                     const struct error *peer_error) {
  if (client->is_concluded)
    return;
  client->is_concluded = true;
  client->result = *result;
  client->peer_error = *peer_error;
  listener_close(&client->listener);
  connector_stop(&client->parent_connector);
  watcher_close(&client->warning);
  watcher_close(&client->suspicion);
  bootstrap_tree_finish(&client->tree, peer_error->result ? peer_error : NULL);
  client->root = client->parent = NULL;
}

void client_fail(struct client *client, const struct error *error, ecclResult_t their_result) {
  struct error peer_error;
  error_describe(&peer_error, their_result, "%s failed during start-up: %s", client->name.text,
                 error->text);
  conclude(client, error, &peer_error);
}

static void fail_for_resources(struct client *client, const char *action) {
  struct error error;
  error_describe_system(&error, "%s", action);
  client_fail(client, &error, ecclRemoteError);
}

void client_time_out(struct client *client) {
  char report[SETTING_TEXT_SIZE];
  struct error cause;
  if (!client->has_reached_root)
    error_describe(&cause, ecclTimeout, "%s never arrived or cannot be reached (%s)",
                   client->root_name.text, connector_report(&client->root_connector, report));
  else
    error_describe(&cause, ecclTimeout, "%s does not answer",
                   (client->parent ? client->parent : client->root)->name.text);
  error_describe(&cause, ecclTimeout, "start-up timed out after %g s: %s",
                 client->args->timeout_ms / 1e3, cause.text);
  conclude(client, &cause, &cause);
}

bool client_has_more_to_say(const struct client *client) {
  return client->tree.count || client->root_connector.is_active ||
         (client->refusal.result && client->recheck.due != NEVER);
}

/* ---- Messages ---- */

static size_t infos_bytes(const struct client *client) {
  return (size_t)client->args->size * sizeof *client->infos;
}

static void settle_below(struct client *client, struct neighbour *parent) {
  client->parent = parent;
  LOG(LOG_TRACE, "rank %d has arrived, and waits for news from %s", client->args->rank,
      parent->name.text);
}

static void take_place(struct client *client, const struct placement *placement) {
  client->is_placed = true;
  if (!placement->has_children)
    listener_close(&client->listener);
  if (!placement->must_move) {
    settle_below(client, client->root);
    return;
  }
  client->parent_name = placement->parent_name;
  client->parent_connector.route =
      connector_route_to(&placement->parent, client->request.info.host.network);
  connector_start(&client->parent_connector, &client->loop);
}

static void take_infos(struct client *client, const struct peer_info *infos) {
  const struct bootstrap_args *args = client->args;
  if (!(client->infos = malloc(infos_bytes(client)))) {
    fail_for_resources(client, "cannot keep the addresses of the ranks");
    return;
  }
  memcpy(client->infos, infos, infos_bytes(client));
  bootstrap_tree_send_to_children(&client->tree, MESSAGE_PEER_INFOS, infos, infos_bytes(client));
  int32_t rank = args->rank;
  struct error error;
  if (args->prepare(args->argument, infos, &error) == ecclSuccess)
    neighbour_send(client->parent, MESSAGE_READY, &rank, sizeof rank);
  else /* Ranks that disagree all get the same result, whichever notices first. */
    client_fail(client, &error,
                error.result == ecclInvalidUsage ? ecclInvalidUsage : ecclRemoteError);
}

static bool hear(struct neighbour *neighbour, enum message_kind kind, const void *payload) {
  static const struct error success;
  struct client *client = CONTAINER_OF(neighbour->tree, struct client, tree);
  if (kind == MESSAGE_PLACE && neighbour == client->root && client->has_sent_join &&
      !client->is_placed) {
    take_place(client, payload);
  } else if (kind == MESSAGE_PEER_INFOS && neighbour == client->parent && !client->infos) {
    take_infos(client, payload);
  } else if (kind == MESSAGE_READY && neighbour->is_child && client->infos) {
    neighbour_send(client->parent, MESSAGE_READY, payload, sizeof(int32_t));
  } else if (kind == MESSAGE_START && neighbour == client->parent && client->infos) {
    bootstrap_tree_send_to_children(&client->tree, MESSAGE_START, NULL, 0);
    if (client->id.is_static)
      rank_lock_take(&client->id, client->args->rank, client->args->size, &client->request.info);
    conclude(client, &success, &success);
  } else {
    return false;
  }
  return true;
}

static void hear_failure(struct neighbour *neighbour, const struct error *failure) {
  /* Until a child has said its name the root watches it, and it may leave on the root's word. */
  if (!neighbour->is_child || neighbour->is_named)
    conclude(CONTAINER_OF(neighbour->tree, struct client, tree), failure, failure);
}

/* ---- Calling ---- */

static struct neighbour *introduce_self(struct client *client, int socket,
                                        const struct rank_name *other) {
  struct neighbour *neighbour =
      neighbour_open(&client->tree, socket, &client->root_connector.hello);
  if (!neighbour) {
    fail_for_resources(client, "cannot keep a connection");
    return NULL;
  }
  neighbour->name = *other;
  neighbour_send(neighbour, MESSAGE_NAME, &client->name, sizeof client->name);
  return neighbour;
}

static void explain_absent_root(struct client *client) {
  const struct connector *connector = &client->root_connector;
  char report[SETTING_TEXT_SIZE];
  struct error error;
  errno = connector->reason;
  if (socket_lacks_resources())
    error_describe_system(&error, "cannot connect to %s", client->root_name.text);
  else if (connector->reason == EPROTONOSUPPORT)
    describe_other_version(&error, &connector->hello, connector->listener_version);
  else
    error_describe(&error, ecclRemoteError,
                   "%s has ended, or its id is already used, or ECCL_SOCKET_IFNAME there must name "
                   "a network that this host shares (%s)",
                   client->root_name.text, connector_report(connector, report));
  client_fail(client, &error, ecclRemoteError);
}

static void stop_calling_root(struct client *client, const struct error *error) {
  client_fail(client, error, ecclRemoteError);
  connector_stop(&client->root_connector);
  watcher_close(&client->recheck);
}

static void note_refusal(struct client *client) {
  if (client->refusal.result)
    return;
  char report[SETTING_TEXT_SIZE];
  error_describe(&client->refusal, ecclInvalidUsage,
                 "the job at ECCL_COMM_ID %s, or is another run than the one that started this "
                 "process (%s)",
                 client->id.needs_same_user ? "has an ECCL_TOKEN, belongs to another user"
                                            : "has another ECCL_TOKEN",
                 connector_report(&client->root_connector, report));
  client->refusal_deadline = clock_earlier(client->deadline, clock_now() + REFUSAL_TIME);
}

static void recheck_root(struct watcher *recheck) {
  struct client *client = CONTAINER_OF(recheck, struct client, recheck);
  const struct bootstrap_args *args = client->args;
  struct connector *connector = &client->root_connector;
  struct error error;
  watcher_schedule(recheck, clock_now() + RECHECK_INTERVAL);
  if (rank_lock_check(&client->id, args->rank, args->size, &error))
    stop_calling_root(client, &error);
  else if (clock_now() >= client->refusal_deadline && !connector_awaits_reply(connector))
    stop_calling_root(client, &client->refusal);
  else if (!connector->is_active)
    connector_start(connector, &client->loop);
}

static enum socket_owner owner_of(const struct client *client, int socket) {
  return client->id.needs_same_user ? socket_peer_owner(socket) : OWNER_SAME_USER;
}

static void reject_root(struct client *client, enum socket_owner owner) {
  struct error error;
  if (owner == OWNER_UNKNOWN)
    error_describe_system(&error, "cannot tell which user listens at ECCL_COMM_ID");
  else
    error_describe(&error, ecclInvalidUsage,
                   "port %d of ECCL_COMM_ID belongs to another user; choose another port, or set "
                   "ECCL_TOKEN on all ranks",
                   client->id.root.port);
  stop_calling_root(client, &error);
}

static void reach_root(struct connector *connector, int socket) {
  struct client *client = CONTAINER_OF(connector, struct client, root_connector);
  if (socket < 0 && connector->reason == EACCES && client->id.is_static) {
    note_refusal(client);
    return;
  }
  watcher_close(&client->recheck);
  if (socket < 0) {
    explain_absent_root(client);
    return;
  }
  enum socket_owner owner = owner_of(client, socket);
  if (owner == OWNER_OTHER_USER || owner == OWNER_UNKNOWN) {
    descriptor_close(&socket);
    reject_root(client, owner);
    return;
  }
  client->has_reached_root = true;
  watcher_close(&client->warning);
  struct neighbour *neighbour = introduce_self(client, socket, &client->root_name);
  if (client->is_concluded) {
    bootstrap_tree_finish(&client->tree, &client->peer_error);
    return;
  }
  client->root = neighbour;
  /* A root that has hung up cannot be checked. It may still say why, but cannot be joined. */
  if (owner == OWNER_CLOSED)
    return;
  client->has_sent_join = true;
  if (client->deadline != NEVER)
    client->request.time_left_ms =
        (int32_t)size_max(1, (size_t)clock_poll_timeout(client->deadline));
  neighbour_send(neighbour, MESSAGE_JOIN, &client->request, sizeof client->request);
}

static void reach_parent(struct connector *connector, int socket) {
  struct client *client = CONTAINER_OF(connector, struct client, parent_connector);
  errno = socket < 0 ? connector->reason : 0;
  if (socket < 0 || owner_of(client, socket) != OWNER_SAME_USER) {
    descriptor_close(&socket);
    if (socket_lacks_resources())
      fail_for_resources(client, "cannot connect to another rank");
    else
      watcher_schedule(&client->suspicion, clock_now() + SUSPICION_TIME);
    return;
  }
  struct neighbour *parent = introduce_self(client, socket, &client->parent_name);
  if (!parent)
    return;
  settle_below(client, parent);
  neighbour_send(client->root, MESSAGE_MOVED, NULL, 0);
  neighbour_close(client->root);
  client->root = NULL;
}

static void blame_parent(struct watcher *suspicion) {
  struct client *client = CONTAINER_OF(suspicion, struct client, suspicion);
  char report[SETTING_TEXT_SIZE];
  struct error error;
  error_describe(&error, ecclRemoteError,
                 "%s has died, or %s cannot reach it; see ECCL_SOCKET_IFNAME and ECCL_PORT_RANGE "
                 "(%s)",
                 client->parent_name.text, client->name.text,
                 connector_report(&client->parent_connector, report));
  conclude(client, &error, &error);
}

static void warn(struct watcher *warning) {
  struct client *client = CONTAINER_OF(warning, struct client, warning);
  char report[SETTING_TEXT_SIZE];
  LOG(LOG_WARN, "rank %d is still waiting for %s (%s)", client->args->rank, client->root_name.text,
      connector_report(&client->root_connector, report));
}

/* ---- Being called ---- */

static void on_accept_failed(struct listener *listener) {
  fail_for_resources(CONTAINER_OF(listener, struct client, listener), "cannot accept other ranks");
}

static void adopt(struct listener *listener, int socket, const struct hello *hello) {
  struct client *client = CONTAINER_OF(listener, struct client, listener);
  if (hello->size != client->args->size || bootstrap_tree_find(&client->tree, hello)) {
    descriptor_close(&socket);
    return;
  }
  listener_reply(socket, HELLO_ACCEPTED);
  struct neighbour *neighbour = neighbour_open(&client->tree, socket, hello);
  if (!neighbour) {
    on_accept_failed(listener);
    return;
  }
  neighbour->is_child = true;
  if (client->infos)
    neighbour_send(neighbour, MESSAGE_PEER_INFOS, client->infos, infos_bytes(client));
}

static ecclResult_t open_relay(struct client *client, struct error *error) {
  static const struct listener_events events = {adopt, NULL, on_accept_failed};
  struct listen_address *relay = &client->request.relay;
  struct settings settings;
  int listen_socket = -1;
  TRY(settings_read(&settings, error));
  if (listen_address_is_loopback_only(&client->id.root))
    *relay = client->id.root;
  else
    TRY(listen_address_discover(&settings, client->request.info.host.network, relay, error));
  TRY(socket_listen_tcp(listen_address_is_loopback_only(relay), settings.ports, &listen_socket,
                        &relay->port, error));
  TRY(listener_open(&client->listener, &client->loop, listen_socket, &client->id.credentials.token,
                    &events, error));
  client->listener.needs_same_user = client->id.needs_same_user;
  return ecclSuccess;
}

/* ---- Life ---- */

static void call_root(struct client *client) {
  const struct bootstrap_args *args = client->args;
  const struct peer_info *info = &client->request.info;
  struct hello hello = {.credentials = {WIRE_MAGIC, WIRE_VERSION, client->id.credentials.token},
                        .process =
                            hash_bytes(info->host.network, &info->host.pid, sizeof info->host.pid),
                        .serial = info->table_id,
                        .rank = args->rank,
                        .size = args->size};
  client->parent_connector = (struct connector){.hello = hello, .done = reach_parent};
  client->root_connector =
      (struct connector){.route = connector_route_to(&client->id.root, info->host.network),
                         .hello = hello,
                         .waits_for_listener = client->id.is_static && args->rank != 0,
                         .done = reach_root};
  /* Behind address translation, a host may not reach itself at the address that the others use. */
  struct connector_route *route = &client->root_connector.route;
  if (client->request.holds_root && client->id.root.network != info->host.network)
    route->addresses[route->count++] = address_loopback();
  connector_start(&client->root_connector, &client->loop);
}

ecclResult_t client_open(struct client *client, const struct bootstrap_args *args, bool holds_root,
                         struct error *error) {
  memset(client, 0, sizeof *client);
  client->args = args;
  memcpy(&client->id, args->id, sizeof client->id);
  if (client->id.is_static)
    TRY(rank_lock_check(&client->id, args->rank, args->size, error));
  TRY(event_loop_open(&client->loop, error));
  client->name = rank_name_of(args->rank, &args->own_info->host);
  snprintf(client->root_name.text, sizeof client->root_name.text, "%s",
           client->id.is_static ? "rank 0" : "the process that made the id (usually rank 0)");
  client->request.timeout_ms = args->timeout_ms;
  client->request.holds_root = holds_root;
  client->request.info = *args->own_info;
  client->deadline = clock_deadline(clock_now(), args->timeout_ms);
  bootstrap_tree_init(&client->tree, &client->loop, hear, hear_failure);
  watcher_init(&client->suspicion, &client->loop, blame_parent);
  watcher_init(&client->warning, &client->loop, warn);
  watcher_schedule(&client->warning, clock_now() + WARNING_TIME);
  watcher_init(&client->recheck, &client->loop, recheck_root);
  client->refusal_deadline = NEVER;
  if (client->id.is_static)
    watcher_schedule(&client->recheck, clock_now() + RECHECK_INTERVAL);
  call_root(client);
  struct error failure;
  if (args->size > FAN_OUT && open_relay(client, &failure))
    client_fail(client, &failure, ecclRemoteError);
  return ecclSuccess;
}

void client_close(struct client *client) {
  connector_stop(&client->root_connector);
  bootstrap_tree_close(&client->tree);
  event_loop_close(&client->loop);
  free(client->infos);
}
