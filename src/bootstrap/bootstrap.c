#include "bootstrap/bootstrap.h"

#include "base/lock.h"
#include "bootstrap/client.h"
#include "bootstrap/root.h"
#include "net/socket.h"

#include <errno.h>

/* The root has the same deadline and can name the missing ranks, so a client waits for its error.
 */
#define ROOT_GRACE_PERIOD (1 * SECOND)
/* How long a rank that has failed stays to pass the failure on. A death must be reported within a
 * second. After a usage error it is worth waiting for the ranks that start late. */
#define SHORT_LINGER (400 * MILLISECOND)
#define LONG_LINGER (2 * SECOND)
#define MONITOR_INTERVAL (20 * MILLISECOND)

/* Returns false once the deadline has passed or the idle function has cancelled the wait. */
static bool step(struct client *client, struct deadline *deadline) {
  int64_t until = deadline_poll(deadline);
  if (!until)
    return false;
  const struct bootstrap_monitor *monitor = &client->args->monitor;
  bool is_monitoring = monitor->check && !client->infos && !client->tree.is_finished;
  struct error error;
  if (is_monitoring && monitor->check(monitor->argument, &error))
    client_fail(client, &error);
  else
    event_loop_step(&client->tree.loop,
                    is_monitoring ? clock_earlier(until, clock_now() + MONITOR_INTERVAL) : until);
  return true;
}

/* `lacks_port`: this is rank 0 of a static id, and the root's port was taken. Returns whether the
 * idle function cancelled the join. */
static bool wait_until_finished(struct client *client, bool lacks_port) {
  struct root_connector *to_root = &client->root_connector;
  struct deadline deadline = {.idle = client->args->idle};
  int64_t end = client->deadline == NEVER ? NEVER : client->deadline + ROOT_GRACE_PERIOD;
  /* If a second rank 0 has the port, it soon reports the duplicate. Another program never replies.
   */
  int64_t port_end = clock_earlier(end, clock_now() + LONG_LINGER);
  do
    deadline.time = lacks_port && !to_root->has_connected ? port_end : end;
  while (!client->tree.is_finished && step(client, &deadline));

  if (deadline.cancelled) {
    struct error error;
    (void)error_cancelled(&error);
    client_fail(client, &error);
    return true;
  }
  if (!client->tree.is_finished)
    client_time_out(client);
  if (lacks_port && !to_root->has_connected) {
    root_connector_stop(to_root);
    error_describe(&client->error, ecclSystemError,
                   "port %d of ECCL_COMM_ID is in use by another program or job",
                   client->id.root.port);
  }
  return false;
}

/* Gives the other ranks time to learn the result. `root` is NULL unless this rank has claimed it.
 */
static void linger_and_close(struct client *client, struct root *root, bool was_cancelled) {
  ecclResult_t result = client->error.result;
  bool is_urgent = was_cancelled || result == ecclRemoteError || result == ecclTimeout ||
                   client->args->monitor.check;
  struct deadline deadline = {.time = clock_now() + (is_urgent ? SHORT_LINGER : LONG_LINGER),
                              .idle =
                                  was_cancelled ? (struct idle_function){0} : client->args->idle};
  while (client_has_unsent_messages(client) && step(client, &deadline)) {
  }
  client_close(client);
  if (was_cancelled || result == ecclTimeout)
    deadline.time = 0;
  if (root && result == ecclSuccess)
    root_finish(root);
  else if (root)
    root_release(root, &deadline);
}

/* If `failure` is not NULL, the rank connects only to report it. */
static ecclResult_t run_client(struct bootstrap_args *args, const struct error *failure,
                               struct error *error) {
  ASSERT_UNLOCKED();
  struct unique_id id = id_unpack(args->id);
  bool starts_root = id.is_static && args->rank == 0;
  struct root *root = id.is_static ? NULL : root_claim(&id);
  if (starts_root)
    TRY(root_start_static(&id, args->settings, &root, error));
  struct client client;
  if (client_open(&client, args, root != NULL, error)) {
    if (root)
      root_finish(root);
    args->is_failure_unreported = true;
    return error->result;
  }
  bool was_cancelled = false;
  if (failure)
    client_fail(&client, failure);
  else
    was_cancelled = wait_until_finished(&client, starts_root && !root);
  linger_and_close(&client, root, was_cancelled);
  errno = client.root_connector.connector.reason;
  args->is_failure_unreported = !client.root_connector.has_connected && socket_lacks_resources();
  *error = client.error;
  return error->result;
}

ecclResult_t bootstrap_join(struct bootstrap_args *args, struct error *error) {
  return run_client(args, NULL, error);
}

void bootstrap_report_failure(const struct bootstrap_args *args, const struct error *reason) {
  static const struct settings defaults;
  struct peer_info info = {0};
  struct error ignored;
  if (args->size == 1 || id_unpack(args->id).magic != WIRE_MAGIC ||
      random_fill(&info.table_id, sizeof info.table_id, &ignored))
    return;
  host_describe(&defaults, &info.host);
  struct bootstrap_args with_info = *args;
  with_info.own_info = &info;
  run_client(&with_info, reason, &ignored);
}
