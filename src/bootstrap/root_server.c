#include "bootstrap/root_server.h"

#include "base/wait.h"

#include <string.h>

/* How long a failed gathering stays to tell latecomers why. */
#define LATECOMER_TIME (30 * SECOND)
/* Its children, and ranks on their way to a parent. Further callers wait their turn. */
#define MAX_TIES (6 * FAN_OUT)

/* The lock ends first, so that whoever finds it held also finds the listener. */
static void stop_listening(struct root_server *root_server) {
  descriptor_close(&root_server->lock);
  listener_close(&root_server->listener);
}

static void fail(struct root_server *root_server, const struct error *failure) {
  if (root_server->failure.result)
    return;
  root_server->failure = *failure;
  bootstrap_tree_finish(&root_server->tree, failure);
  watcher_close(&root_server->warning);
  watcher_schedule(&root_server->deadline, clock_now() + LATECOMER_TIME);
}

/* ---- Messages ---- */

static void keep_deadline(struct root_server *root_server, const struct join_request *request) {
  int64_t deadline = clock_deadline(clock_now(), request->time_left_ms);
  if (deadline < root_server->deadline.due) {
    watcher_schedule(&root_server->deadline, deadline);
    root_server->timeout_ms = request->timeout_ms;
  }
  if (root_server->rank_table.joined == 1)
    watcher_schedule(&root_server->warning, clock_now() + WARNING_TIME);
}

static void introduce_self(struct root_server *root_server, struct neighbour *neighbour) {
  if (*root_server->name.text)
    neighbour_send(neighbour, MESSAGE_NAME, &root_server->name, sizeof root_server->name);
}

static void add(struct root_server *root_server, struct neighbour *neighbour,
                const struct join_request *request) {
  struct rank_table *rank_table = &root_server->rank_table;
  struct placement placement = {0};
  struct error failure;
  if (rank_table_add(rank_table, &neighbour->hello, request, &placement, &failure)) {
    fail(root_server, &failure);
    return;
  }
  keep_deadline(root_server, request);
  if (request->holds_root) {
    root_server->name = neighbour->name;
    LIST_FOR_EACH(struct neighbour, other, &root_server->tree.list, link) {
      introduce_self(root_server, other);
    }
  }
  neighbour->has_joined = true;
  neighbour->is_child = !placement.must_move;
  neighbour_send(neighbour, MESSAGE_PLACE, &placement, sizeof placement);
  if (rank_table_is_complete(rank_table))
    bootstrap_tree_send_to_children(&root_server->tree, MESSAGE_PEER_INFOS, rank_table->infos,
                                    (size_t)rank_table->size * sizeof *rank_table->infos);
}

/* The port is free before any rank goes on, so none can meet this root in place of the next. */
static void start_all(struct root_server *root_server) {
  stop_listening(root_server);
  watcher_close(&root_server->warning);
  watcher_close(&root_server->deadline);
  bootstrap_tree_send_to_children(&root_server->tree, MESSAGE_START, NULL, 0);
  bootstrap_tree_finish(&root_server->tree, NULL);
}

static bool hear(struct neighbour *neighbour, enum message_kind kind, const void *payload) {
  struct root_server *root_server = CONTAINER_OF(neighbour->tree, struct root_server, tree);
  struct rank_table *rank_table = &root_server->rank_table;
  if (kind == MESSAGE_JOIN && !neighbour->has_joined) {
    add(root_server, neighbour, payload);
  } else if (kind == MESSAGE_MOVED && neighbour->has_joined && !neighbour->is_child) {
    neighbour_close(neighbour);
  } else if (kind == MESSAGE_READY && neighbour->is_child &&
             rank_table_mark_ready(rank_table, *(const int32_t *)payload)) {
    if (rank_table->ready == rank_table->size)
      start_all(root_server);
  } else {
    return false;
  }
  return true;
}

static void hear_failure(struct neighbour *neighbour, const struct error *failure) {
  fail(CONTAINER_OF(neighbour->tree, struct root_server, tree), failure);
}

/* ---- Callers ---- */

static bool is_plausible(const struct hello *hello) {
  return hello->rank >= 0 && hello->rank < hello->size && hello->size <= MAX_RANKS;
}

static void count_caller(struct root_server *root_server, const struct hello *hello) {
  root_server->phase = ROOT_SERVER_BUSY;
  root_server->callers++;
  if (!is_plausible(hello))
    return;
  root_server->processes[hello->rank] = hello->process;
  if (hello->size > root_server->expected_callers)
    root_server->expected_callers = hello->size;
}

static void on_accept_failed(struct listener *listener) {
  struct error failure;
  error_describe_system(&failure, "the process that made the id cannot accept ranks");
  failure.result = ecclRemoteError;
  fail(CONTAINER_OF(listener, struct root_server, listener), &failure);
}

static void accepted(struct listener *listener, int socket, const struct hello *hello) {
  struct root_server *root_server = CONTAINER_OF(listener, struct root_server, listener);
  if (!is_plausible(hello) || bootstrap_tree_find(&root_server->tree, hello) ||
      rank_table_holds(&root_server->rank_table, hello)) {
    descriptor_close(&socket);
    return;
  }
  /* A rank that comes back after the failure is looking for the next root on this port. */
  if (root_server->failure.result && root_server->processes[hello->rank] == hello->process) {
    listener_reply(socket, HELLO_ID_USED);
    descriptor_close(&socket);
    return;
  }
  count_caller(root_server, hello);
  listener_reply(socket, HELLO_ACCEPTED);
  struct neighbour *neighbour = neighbour_open(&root_server->tree, socket, hello);
  if (!neighbour)
    on_accept_failed(listener);
  else if (root_server->failure.result)
    bootstrap_tree_finish(&root_server->tree, &root_server->failure);
  else
    introduce_self(root_server, neighbour);
}

static void refuse_version(struct listener *listener, const struct hello *hello) {
  struct root_server *root_server = CONTAINER_OF(listener, struct root_server, listener);
  struct error failure;
  count_caller(root_server, hello);
  describe_other_version(&failure, hello, WIRE_VERSION);
  fail(root_server, &failure);
}

/* ---- Time ---- */

static void warn(struct watcher *warning) {
  struct root_server *root_server = CONTAINER_OF(warning, struct root_server, warning);
  char report[SETTING_TEXT_SIZE];
  LOG(LOG_WARN, "start-up is still waiting: %s",
      rank_table_report(&root_server->rank_table, report));
}

static void time_out(struct watcher *deadline) {
  struct root_server *root_server = CONTAINER_OF(deadline, struct root_server, deadline);
  if (root_server->failure.result) {
    stop_listening(root_server);
    return;
  }
  char report[SETTING_TEXT_SIZE];
  struct error failure;
  error_describe(&failure, ecclTimeout, "start-up timed out after %g s: %s",
                 root_server->timeout_ms / 1e3,
                 rank_table_report(&root_server->rank_table, report));
  fail(root_server, &failure);
}

/* ---- Life ---- */

ecclResult_t root_server_open(struct root_server *root_server, struct event_loop *loop,
                              int listen_socket, const struct secret *token, struct error *error) {
  static const struct listener_events events = {accepted, refuse_version, on_accept_failed};
  memset(root_server, 0, sizeof *root_server);
  root_server->lock = -1;
  bootstrap_tree_init(&root_server->tree, loop, hear, hear_failure);
  watcher_init(&root_server->warning, loop, warn);
  watcher_init(&root_server->deadline, loop, time_out);
  return listener_open(&root_server->listener, loop, listen_socket, token, &events, error);
}

bool root_server_step(struct root_server *root_server, int64_t deadline) {
  bool stepped = event_loop_step(root_server->tree.loop, deadline);
  listener_pause(&root_server->listener, root_server->tree.count >= MAX_TIES);
  bool has_failed = root_server->failure.result != ecclSuccess;
  if (has_failed && root_server->callers >= root_server->expected_callers)
    stop_listening(root_server);
  if (!root_server->tree.count && !root_server->listener.events)
    root_server->phase = ROOT_SERVER_OVER;
  else if (!root_server->tree.count && has_failed)
    root_server->phase = ROOT_SERVER_FAILED;
  return stepped;
}

void root_server_dismiss(struct root_server *root_server) {
  struct error failure;
  error_describe(&failure, ecclRemoteError, "the process that made the id gave up start-up");
  fail(root_server, &failure);
  stop_listening(root_server);
}

void root_server_close(struct root_server *root_server) {
  stop_listening(root_server);
  bootstrap_tree_close(&root_server->tree);
  watcher_close(&root_server->warning);
  watcher_close(&root_server->deadline);
  rank_table_free(&root_server->rank_table);
}
