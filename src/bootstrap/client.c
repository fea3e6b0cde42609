#include "bootstrap/client.h"

#include "base/numbers.h"
#include "bootstrap/rank_lock.h"
#include "net/socket.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* A parent that cannot be reached may have left because another rank failed. The client waits this
 * long for the root to report that failure before it blames the parent. */
#define PARENT_GRACE_PERIOD (300 * MILLISECOND)

static struct client *client_of(struct bootstrap_tree *tree) {
  return CONTAINER_OF(tree, struct client, tree);
}

/* ---- Finishing ---- */

/* `error` is for the caller and `for_others` for the other ranks; both are NULL on success. The
 * root connector keeps running, so that a root that has not been reached yet learns of a failure
 * too. */
static void finish(struct client *client, const struct error *error,
                   const struct error *for_others) {
  if (!bootstrap_tree_finish(&client->tree, for_others))
    return;
  if (error)
    client->error = *error;
  listener_close(&client->tree.listener);
  connector_stop(&client->parent_connector);
}

static void fail_with_result(struct client *client, const struct error *error,
                             ecclResult_t result_for_others) {
  struct error for_others;
  error_describe(&for_others, result_for_others, "%s failed during start-up: %s",
                 client->tree.name.text, error->text);
  finish(client, error, &for_others);
}

void client_fail(struct client *client, const struct error *error) {
  fail_with_result(client, error, ecclRemoteError);
}

void client_time_out(struct client *client) {
  const struct root_connector *to_root = &client->root_connector;
  char report[SETTING_TEXT_SIZE];
  struct error error;
  if (!to_root->has_connected)
    error_describe(&error, ecclTimeout, "%s never arrived or cannot be reached (%s)",
                   to_root->root_name.text, connector_report(&to_root->connector, report));
  else
    error_describe(&error, ecclTimeout, "%s does not answer",
                   (client->parent ? client->parent : client->root)->name.text);
  error_describe(&error, ecclTimeout, "start-up timed out after %g s: %s",
                 client->args->timeout_ms / 1e3, error.text);
  finish(client, &error, &error);
}

bool client_has_unsent_messages(const struct client *client) {
  return client->tree.neighbour_count || client->root_connector.is_active;
}

static void on_failed(struct bootstrap_tree *tree, const struct error *error) {
  client_fail(client_of(tree), error);
}

static void on_neighbour_failed(struct neighbour *neighbour, const struct error *failure) {
  /* A child that has not sent its name is still connected to the root. It may have left because the
   * root reported another rank's failure; if it has died, the root reports that. */
  if (!neighbour->is_child || neighbour->has_sent_name)
    finish(client_of(neighbour->tree), failure, failure);
}

/* ---- Messages ---- */

static void set_parent(struct client *client, struct neighbour *parent) {
  client->parent = parent;
  LOG(LOG_TRACE, "rank %d has arrived, and waits for the other ranks' addresses from %s",
      client->args->rank, parent->name.text);
}

static void handle_placement(struct client *client, const struct placement *placement) {
  client->awaits_placement = false;
  if (!placement->has_children)
    listener_close(&client->tree.listener);
  if (!placement->must_move) {
    set_parent(client, client->root);
    return;
  }
  client->parent_name = placement->parent_name;
  client->parent_connector.route =
      connector_route_to(&placement->parent, client->request.info.host.network);
  connector_start(&client->parent_connector, &client->tree.loop);
}

static void handle_peer_infos(struct client *client, const struct peer_info *infos) {
  const struct bootstrap_args *args = client->args;
  size_t bytes = message_bytes(MESSAGE_PEER_INFOS, args->size);
  /* A child may connect after this, and needs them too. */
  if (!(client->infos = malloc(bytes))) {
    bootstrap_tree_fail_with_errno(&client->tree, "cannot store the addresses of the ranks");
    return;
  }
  memcpy(client->infos, infos, bytes);
  bootstrap_tree_send_to_children(&client->tree, MESSAGE_PEER_INFOS, infos);
  struct error error;
  if (args->prepare(args->argument, infos, &error) == ecclSuccess)
    neighbour_send(client->parent, MESSAGE_READY, &(int32_t){args->rank});
  else /* If the ranks' settings differ, all get ecclInvalidUsage, whichever rank notices first. */
    fail_with_result(client, &error,
                     error.result == ecclInvalidUsage ? ecclInvalidUsage : ecclRemoteError);
}

static void handle_start(struct client *client) {
  bootstrap_tree_send_to_children(&client->tree, MESSAGE_START, NULL);
  if (client->id.is_static)
    rank_lock_take(client->root_connector.job, client->args->rank, client->args->size,
                   &client->request.info);
  finish(client, NULL, NULL);
}

static bool on_message(struct neighbour *neighbour, enum message_kind kind, const void *payload) {
  struct client *client = client_of(neighbour->tree);
  if (kind == MESSAGE_PLACEMENT && neighbour == client->root && client->awaits_placement)
    handle_placement(client, payload);
  else if (kind == MESSAGE_PEER_INFOS && neighbour == client->parent && !client->infos)
    handle_peer_infos(client, payload);
  else if (kind == MESSAGE_READY && neighbour->is_child && client->infos)
    neighbour_send(client->parent, MESSAGE_READY, payload);
  else if (kind == MESSAGE_START && neighbour == client->parent && client->infos)
    handle_start(client);
  else
    return false;
  return true;
}

/* ---- Connecting to the root and the parent ---- */

static void on_root_connected(struct root_connector *to_root, struct session session) {
  struct client *client = CONTAINER_OF(to_root, struct client, root_connector);
  if (!(client->root = bootstrap_tree_add(&client->tree, session, &to_root->connector.hello)))
    return;
  client->root->name = to_root->root_name;
  if (client->deadline != NEVER)
    client->request.time_left_ms =
        (int32_t)size_max(1, (size_t)clock_poll_timeout(client->deadline));
  neighbour_send(client->root, MESSAGE_JOIN, &client->request);
  client->awaits_placement = true;
}

static void on_root_failed(struct root_connector *to_root, const struct error *error) {
  client_fail(CONTAINER_OF(to_root, struct client, root_connector), error);
}

static void on_parent_connector_done(struct connector *connector, struct session session) {
  struct client *client = CONTAINER_OF(connector, struct client, parent_connector);
  if (session.socket < 0) {
    errno = connector->reason;
    if (socket_lacks_resources())
      bootstrap_tree_fail_with_errno(&client->tree, "cannot connect to another rank");
    else
      watcher_schedule(&client->parent_timeout, clock_now() + PARENT_GRACE_PERIOD);
    return;
  }
  struct neighbour *parent = bootstrap_tree_add(&client->tree, session, &connector->hello);
  if (!parent)
    return;
  parent->name = client->parent_name;
  set_parent(client, parent);
  neighbour_send(client->root, MESSAGE_MOVED, NULL);
  neighbour_close(client->root);
  client->root = NULL;
}

static void on_parent_timeout(struct watcher *timeout) {
  struct client *client = CONTAINER_OF(timeout, struct client, parent_timeout);
  char report[SETTING_TEXT_SIZE];
  struct error error;
  error_describe(&error, ecclRemoteError,
                 "%s has died, or %s cannot reach it; see ECCL_SOCKET_IFNAME and ECCL_PORT_RANGE "
                 "(%s)",
                 client->parent_name.text, client->tree.name.text,
                 connector_report(&client->parent_connector, report));
  finish(client, &error, &error);
}

/* ---- Accepting children ---- */

static void on_hello(struct listener *listener, struct session session, const struct hello *hello) {
  struct client *client = CONTAINER_OF(listener, struct client, tree.listener);
  if (hello->size != client->args->size) {
    session_close(&session);
    return;
  }
  struct neighbour *child = bootstrap_tree_accept(&client->tree, session, hello);
  if (!child)
    return;
  child->is_child = true;
  if (client->infos)
    neighbour_send(child, MESSAGE_PEER_INFOS, client->infos);
}

static ecclResult_t listen_for_children(struct client *client, struct error *error) {
  static const struct listener_events events = {on_hello, bootstrap_tree_accept_failed, NULL, NULL};
  struct listen_address *address = &client->request.listener;
  const struct settings *settings = client->args->settings;
  int listen_socket = -1;
  if (listen_address_is_loopback_only(&client->id.root))
    *address = client->id.root;
  else
    TRY(listen_address_discover(settings, client->request.info.host.network, address, error));
  TRY(socket_listen_tcp(listen_address_is_loopback_only(address), settings->ports, &listen_socket,
                        &address->port, error));
  return bootstrap_tree_listen(&client->tree, listen_socket, &client->id, &events, error);
}

/* ---- Opening and closing ---- */

ecclResult_t client_open(struct client *client, const struct bootstrap_args *args, bool holds_root,
                         struct error *error) {
  static const struct bootstrap_tree_events events = {on_message, on_neighbour_failed, on_failed};
  const struct host *host = &args->own_info->host;
  memset(client, 0, sizeof *client);
  client->args = args;
  client->id = id_unpack(args->id);
  struct key key = key_make(client->id.secret, args->settings->token);
  uint64_t job = rank_lock_job(&client->id, &key);
  if (client->id.is_static)
    TRY(rank_lock_check(job, args->rank, args->size, error));
  TRY(bootstrap_tree_open(&client->tree, &events, &client->id, args->settings, error));
  client->tree.name = rank_name_of(args->rank, host);
  client->request.timeout_ms = args->timeout_ms;
  client->request.holds_root = holds_root;
  client->request.info = *args->own_info;
  client->deadline = clock_deadline(clock_now(), args->timeout_ms);

  /* The keys of the ranks will cross these connections, so ECCL_ENCRYPTION has no say here. */
  client->parent_connector = (struct connector){
      .key = key,
      .hello = {WIRE_MAGIC, WIRE_VERSION, HELLO_KEEPS_TLS,
                .process = hash_bytes(host->network, &host->pid, sizeof host->pid),
                .serial = args->own_info->table_id, .rank = args->rank, .size = args->size},
      .job_tag = id_job_tag(&client->id),
      .needs_same_user = client->id.needs_same_user,
      .host_timeout_ms = args->settings->host_timeout_ms,
      .done = on_parent_connector_done};
  watcher_init(&client->parent_timeout, &client->tree.loop, on_parent_timeout);
  client->root_connector = (struct root_connector){.id = &client->id,
                                                   .job = job,
                                                   .deadline = client->deadline,
                                                   .connected = on_root_connected,
                                                   .failed = on_root_failed};
  root_connector_start(&client->root_connector, &client->tree.loop, &client->parent_connector,
                       host->network, holds_root);
  struct error failure;
  if (args->size > FAN_OUT && listen_for_children(client, &failure))
    client_fail(client, &failure);
  return ecclSuccess;
}

void client_close(struct client *client) {
  assert(client->tree.is_finished);
  root_connector_stop(&client->root_connector);
  bootstrap_tree_close(&client->tree);
  free(client->infos);
}
