#include "bootstrap/bootstrap.h"

#include "bootstrap/client.h"
#include "bootstrap/root.h"

#include <errno.h>
#include <string.h>

/* The root keeps the same deadline and can name the missing ranks, so let it speak first. */
#define ROOT_GRACE (1 * SECOND)
/* How long a rank stays to pass on a failure. A death must be reported within a second, whereas a
 * mistake is worth a wait for the ranks that start late. */
#define STAY_AFTER_DEATH (400 * MILLISECOND)
#define STAY_AFTER_MISTAKE (2 * SECOND)
#define WATCH_INTERVAL (20 * MILLISECOND)

ecclResult_t id_check(const ecclUniqueId *id, struct error *error) {
  struct credentials credentials;
  memcpy(&credentials, id, sizeof credentials);
  if (credentials.magic != WIRE_MAGIC)
    return error_set(error, ecclInvalidArgument, "the id did not come from ecclGetUniqueId");
  if (credentials.version != WIRE_VERSION)
    return error_set(error, ecclInvalidArgument,
                     "the id is of protocol version %u and this library speaks version %d; use one "
                     "release on all ranks",
                     credentials.version, WIRE_VERSION);
  return ecclSuccess;
}

static bool step(struct client *client, struct deadline *wait) {
  int64_t until = deadline_poll(wait);
  if (!until)
    return false;
  const struct bootstrap_monitor *monitor = &client->args->monitor;
  bool is_monitoring = monitor->check && !client->infos && !client->is_concluded;
  struct error error;
  if (is_monitoring && monitor->check(monitor->argument, &error))
    client_fail(client, &error, ecclRemoteError);
  else
    event_loop_step(&client->loop,
                    is_monitoring ? clock_earlier(until, clock_now() + WATCH_INTERVAL) : until);
  return true;
}

/* Returns whether the idle function cancelled it. */
static bool await_conclusion(struct client *client, bool lacks_port) {
  struct deadline wait = {.idle = client->args->idle};
  int64_t deadline = client->deadline == NEVER ? NEVER : client->deadline + ROOT_GRACE;
  /* The port's holder may be a second rank 0, which then says so, or a program that never will. */
  int64_t port_deadline = clock_earlier(deadline, clock_now() + STAY_AFTER_MISTAKE);
  do
    wait.time = lacks_port && !client->has_reached_root ? port_deadline : deadline;
  while (!client->is_concluded && step(client, &wait));

  struct error error;
  if (wait.cancelled) {
    (void)error_cancelled(&error);
    client_fail(client, &error, ecclRemoteError);
    return true;
  }
  if (!client->is_concluded)
    client_time_out(client);
  if (lacks_port && !client->has_reached_root) {
    connector_stop(&client->root_connector);
    error_describe(&client->result, ecclSystemError,
                   "port %d of ECCL_COMM_ID is in use by another program or job",
                   client->id.root.port);
  }
  return false;
}

static void take_leave(struct client *client, struct root *root, bool was_cancelled) {
  ecclResult_t result = client->result.result;
  bool is_urgent = was_cancelled || result == ecclRemoteError || result == ecclTimeout ||
                   client->args->monitor.check;
  struct deadline wait = {.time = clock_now() + (is_urgent ? STAY_AFTER_DEATH : STAY_AFTER_MISTAKE),
                          .idle = was_cancelled ? (struct idle_function){0} : client->args->idle};
  while (client_has_more_to_say(client) && step(client, &wait)) {
  }
  client_close(client);
  if (was_cancelled || result == ecclTimeout)
    wait.time = 0;
  if (root && result == ecclSuccess)
    root_finish(root);
  else if (root)
    root_release(root, &wait);
}

/* With a `reason`, the rank comes only to say that it has failed. */
static ecclResult_t attend(struct bootstrap_args *args, const struct error *reason,
                           struct error *error) {
  struct unique_id id;
  memcpy(&id, args->id, sizeof id);
  bool starts_root = id.is_static && args->rank == 0;
  struct root *root = id.is_static ? NULL : root_claim(&id);
  if (starts_root)
    TRY(root_start_static(&id, &root, error));
  struct client client;
  if (client_open(&client, args, root != NULL, error)) {
    if (root)
      root_finish(root);
    args->is_failure_unreported = true;
    return error->result;
  }
  if (reason)
    client_fail(&client, reason, ecclRemoteError);
  take_leave(&client, root, !reason && await_conclusion(&client, starts_root && !root));
  errno = client.root_connector.reason;
  args->is_failure_unreported = !client.has_reached_root && socket_lacks_resources();
  *error = client.result;
  return error->result;
}

ecclResult_t bootstrap_join(struct bootstrap_args *args, struct error *error) {
  return attend(args, NULL, error);
}

void bootstrap_report_failure(const struct bootstrap_args *args, const struct error *reason) {
  static const struct settings defaults;
  struct credentials credentials;
  memcpy(&credentials, args->id, sizeof credentials);
  struct peer_info info = {0};
  struct error ignored;
  if (args->size == 1 || credentials.magic != WIRE_MAGIC ||
      random_fill(&info.table_id, sizeof info.table_id, &ignored))
    return;
  host_describe(&defaults, &info.host);
  struct bootstrap_args withdrawal = *args;
  withdrawal.own_info = &info;
  attend(&withdrawal, reason, &ignored);
}
