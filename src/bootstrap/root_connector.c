#include "bootstrap/root_connector.h"

#include "base/wait.h"
#include "bootstrap/rank_lock.h"
#include "net/socket.h"

#include <errno.h>
#include <stdio.h>

/* A root that refuses the token may be left over from another run, and then shares its port with
 * this run's root. So a refused rank keeps trying for this long, to give its own rank 0 time to
 * start. */
#define REFUSAL_TIMEOUT (3 * SECOND)
#define RETRY_INTERVAL (50 * MILLISECOND)

void root_connector_stop(struct root_connector *to_root) {
  to_root->is_active = false;
  connector_stop(&to_root->connector);
  watcher_schedule(&to_root->retry, NEVER);
  watcher_schedule(&to_root->warning, NEVER);
}

static void fail(struct root_connector *to_root, const struct error *error) {
  root_connector_stop(to_root);
  to_root->failed(to_root, error);
}

static void describe_missing_tls(const struct root_connector *to_root, struct error *error) {
  if (tls_load(error) == ecclSuccess)
    error_describe(error, ecclRemoteError,
                   "%s cannot load OpenSSL 1.1.1 or later, which is needed between hosts",
                   to_root->root_name.text);
}

static void fail_to_connect(struct root_connector *to_root) {
  const struct connector *connector = &to_root->connector;
  char report[SETTING_TEXT_SIZE];
  struct error error;
  errno = connector->reason;
  if (socket_lacks_resources())
    error_describe_system(&error, "cannot connect to %s", to_root->root_name.text);
  else if (connector->reason == EPROTONOSUPPORT)
    protocol_describe_wrong_version(&error, &connector->hello, connector->listener_version);
  else if (connector->reason == EUSERS)
    error_describe(&error, ecclInvalidUsage,
                   "port %d of ECCL_COMM_ID belongs to another user; choose another port, or set "
                   "ECCL_TOKEN on all ranks",
                   to_root->id->root.port);
  else if (connector->reason == ENOPKG)
    describe_missing_tls(to_root, &error);
  else
    error_describe(&error, ecclRemoteError,
                   "%s has ended, or its id is already used, or it has another ECCL_TOKEN, or "
                   "ECCL_SOCKET_IFNAME there must name a network that this host shares (%s)",
                   to_root->root_name.text, connector_report(connector, report));
  fail(to_root, &error);
}

static void record_refusal(struct root_connector *to_root) {
  if (to_root->refusal.result)
    return;
  char report[SETTING_TEXT_SIZE];
  error_describe(&to_root->refusal, ecclInvalidUsage,
                 "the job at ECCL_COMM_ID %s, or is another run than the one that started this "
                 "process (%s)",
                 to_root->id->needs_same_user ? "has an ECCL_TOKEN, belongs to another user"
                                              : "has another ECCL_TOKEN",
                 connector_report(&to_root->connector, report));
  to_root->refusal_deadline = clock_earlier(to_root->deadline, clock_now() + REFUSAL_TIMEOUT);
}

static void on_connector_done(struct connector *connector, struct session session) {
  struct root_connector *to_root = CONTAINER_OF(connector, struct root_connector, connector);
  if (session.socket >= 0) {
    root_connector_stop(to_root);
    to_root->has_connected = true;
    to_root->connected(to_root, session);
  } else if (connector->reason == EACCES && to_root->id->is_static) {
    record_refusal(to_root);
  } else {
    fail_to_connect(to_root);
  }
}

/* Also checks the rank's lock: the job may have started meanwhile with another process as this
 * rank, and then its root is gone. */
static void on_retry(struct watcher *retry) {
  struct root_connector *to_root = CONTAINER_OF(retry, struct root_connector, retry);
  struct connector *connector = &to_root->connector;
  struct error error;
  watcher_schedule(retry, clock_now() + RETRY_INTERVAL);
  if (rank_lock_check(to_root->job, connector->hello.rank, connector->hello.size, &error))
    fail(to_root, &error);
  else if (clock_now() >= to_root->refusal_deadline && !connector_awaits_reply(connector))
    fail(to_root, &to_root->refusal);
  else if (!connector->is_active)
    connector_start(connector, retry->loop);
}

static void on_warning(struct watcher *warning) {
  struct root_connector *to_root = CONTAINER_OF(warning, struct root_connector, warning);
  char report[SETTING_TEXT_SIZE];
  LOG(LOG_WARN, "rank %d is still waiting for %s (%s)", to_root->connector.hello.rank,
      to_root->root_name.text, connector_report(&to_root->connector, report));
}

void root_connector_start(struct root_connector *to_root, struct event_loop *loop,
                          const struct connector *model, uint64_t network, bool holds_root) {
  const struct unique_id *id = to_root->id;
  to_root->is_active = true;
  to_root->refusal_deadline = NEVER;
  snprintf(to_root->root_name.text, sizeof to_root->root_name.text, "%s",
           id->is_static ? "rank 0" : "the process that made the id (usually rank 0)");
  watcher_init(&to_root->warning, loop, on_warning);
  watcher_schedule(&to_root->warning, clock_now() + WARNING_TIME);
  watcher_init(&to_root->retry, loop, on_retry);
  if (id->is_static)
    watcher_schedule(&to_root->retry, clock_now() + RETRY_INTERVAL);

  struct connector_route route = connector_route_to(&id->root, network);
  /* Behind address translation, a host may not reach itself at the address that the others use. */
  if (holds_root && id->root.network != network)
    route.addresses[route.count++] = address_loopback();
  to_root->connector = *model;
  to_root->connector.route = route;
  to_root->connector.waits_for_listener = id->is_static && model->hello.rank != 0;
  to_root->connector.done = on_connector_done;
  connector_start(&to_root->connector, loop);
}
