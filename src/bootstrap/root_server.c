#include "bootstrap/root_server.h"

#include "base/wait.h"

#include <string.h>

/* How long a server that has failed stays to tell late ranks why. */
#define LATE_RANK_TIMEOUT (30 * SECOND)
/* Anyone on the path could forge a report, so it counts only if its rank has not joined by then. */
#define REPORT_TIMEOUT (2 * SECOND)
/* The root's children, and ranks that are moving to a parent. Further ranks wait to be accepted. */
#define MAX_NEIGHBOURS (6 * FAN_OUT)

static struct root_server *server_of(struct bootstrap_tree *tree) {
  return CONTAINER_OF(tree, struct root_server, tree);
}

/* The lock is released first, so that a process that finds it held also finds the listener. */
static void stop_listening(struct root_server *server) {
  descriptor_close(&server->lock);
  listener_close(&server->tree.listener);
}

static void finish(struct root_server *server, const struct error *failure) {
  if (!bootstrap_tree_finish(&server->tree, failure))
    return;
  watcher_schedule(&server->warning, NEVER);
  watcher_schedule(&server->deadline, clock_now() + LATE_RANK_TIMEOUT);
}

/* ---- Messages ---- */

static void update_timers(struct root_server *server, const struct join_request *request) {
  int64_t deadline = clock_deadline(clock_now(), request->time_left_ms);
  if (deadline < server->deadline.due) {
    watcher_schedule(&server->deadline, deadline);
    server->timeout_ms = request->timeout_ms;
  }
  if (server->ranks.joined == 1)
    watcher_schedule(&server->warning, clock_now() + WARNING_TIME);
}

static void handle_join(struct root_server *server, struct neighbour *neighbour,
                        const struct join_request *request) {
  struct bootstrap_tree *tree = &server->tree;
  struct placement placement = {0};
  struct error failure;
  const struct socket_path *path = &neighbour->connection.path;
  if (rank_table_add(&server->ranks, &neighbour->hello, path, request, &placement, &failure) ||
      (!path->is_local && key_check_token(&tree->key, &failure))) {
    finish(server, &failure);
    return;
  }
  struct socket_statistics statistics;
  socket_statistics(neighbour->connection.first_flow.watcher.socket, &statistics);
  server->ranks.infos[neighbour->hello.rank].round_trip_us =
      path->is_local ? 0 : statistics.round_trip_us;
  update_timers(server, request);
  /* The root takes the name of the rank in its process, so that clients can name it if it dies. */
  if (request->holds_root) {
    tree->name = neighbour->name;
    LIST_FOR_EACH(struct neighbour, other, &tree->neighbours, connection.link) {
      neighbour_send(other, MESSAGE_NAME, &tree->name);
    }
  }
  neighbour->has_joined = true;
  neighbour->is_child = !placement.must_move;
  neighbour_send(neighbour, MESSAGE_PLACEMENT, &placement);
  if (rank_table_is_complete(&server->ranks))
    bootstrap_tree_send_to_children(tree, MESSAGE_PEER_INFOS, server->ranks.infos);
}

/* The listener closes before any rank returns. Otherwise a rank that goes on to make another
 * communicator at the same static id could reach this root in place of the next. */
static void start_ranks(struct root_server *server) {
  stop_listening(server);
  bootstrap_tree_send_to_children(&server->tree, MESSAGE_START, NULL);
  finish(server, NULL);
}

static bool on_message(struct neighbour *neighbour, enum message_kind kind, const void *payload) {
  struct root_server *server = server_of(neighbour->tree);
  if (kind == MESSAGE_JOIN && !neighbour->has_joined) {
    handle_join(server, neighbour, payload);
  } else if (kind == MESSAGE_MOVED && neighbour->has_joined && !neighbour->is_child) {
    neighbour_close(neighbour);
  } else if (kind == MESSAGE_READY && neighbour->is_child &&
             rank_table_mark_ready(&server->ranks, *(const int32_t *)payload)) {
    if (server->ranks.ready == server->ranks.size)
      start_ranks(server);
  } else {
    return false;
  }
  return true;
}

static void on_neighbour_failed(struct neighbour *neighbour, const struct error *failure) {
  finish(server_of(neighbour->tree), failure);
}

static void on_failed(struct bootstrap_tree *tree, const struct error *error) {
  struct error failure;
  error_describe(&failure, ecclRemoteError,
                 "the process that made the id failed during start-up: %s", error->text);
  finish(server_of(tree), &failure);
}

/* ---- New connections ---- */

static bool has_valid_rank(const struct hello *hello) {
  return hello->rank >= 0 && hello->rank < hello->size && hello->size <= MAX_RANKS;
}

static void count_hello(struct root_server *server, const struct hello *hello) {
  server->hellos++;
  if (!has_valid_rank(hello))
    return;
  server->processes[hello->rank] = hello->process;
  if (hello->size > server->expected_hellos)
    server->expected_hellos = hello->size;
}

static void limit_neighbours(struct bootstrap_tree *tree) {
  listener_pause(&tree->listener, tree->neighbour_count >= MAX_NEIGHBOURS);
}

static void on_hello(struct listener *listener, struct session session, const struct hello *hello) {
  struct root_server *server = CONTAINER_OF(listener, struct root_server, tree.listener);
  if (!has_valid_rank(hello) || rank_table_contains(&server->ranks, hello)) {
    session_close(&session);
  } else if (server->tree.failure.result && server->processes[hello->rank] == hello->process) {
    /* This process knows of the failure already, and is looking for the next root on this port. */
    listener_reply(session, HELLO_ID_USED);
    session_close(&session);
  } else {
    /* Before the reply, since a rank in this process may read the phase as soon as it has that. */
    server->phase = ROOT_BUSY;
    if (bootstrap_tree_accept(&server->tree, session, hello))
      count_hello(server, hello);
    limit_neighbours(&server->tree);
  }
}

static void on_wrong_version(struct listener *listener, const struct hello *hello) {
  struct root_server *server = CONTAINER_OF(listener, struct root_server, tree.listener);
  struct error failure;
  server->phase = ROOT_BUSY;
  count_hello(server, hello);
  protocol_describe_wrong_version(&failure, hello, WIRE_VERSION);
  finish(server, &failure);
}

static void on_no_tls(struct listener *listener, const struct hello *hello) {
  struct root_server *server = CONTAINER_OF(listener, struct root_server, tree.listener);
  if (!has_valid_rank(hello) || (server->ranks.size && hello->size != server->ranks.size) ||
      server->report_timer.due != NEVER)
    return;
  server->reporting_rank = hello->rank;
  watcher_schedule(&server->report_timer, clock_now() + REPORT_TIMEOUT);
}

/* ---- Timers ---- */

static void on_report_timeout(struct watcher *timer) {
  struct root_server *server = CONTAINER_OF(timer, struct root_server, report_timer);
  if (rank_table_has_rank(&server->ranks, server->reporting_rank))
    return;
  struct error failure;
  if (tls_load(&failure))
    error_describe(&failure, ecclRemoteError,
                   "the process that made the id cannot admit rank %d: %s", server->reporting_rank,
                   failure.text);
  else
    error_describe(&failure, ecclRemoteError,
                   "rank %d cannot load OpenSSL 1.1.1 or later, which is needed between hosts",
                   server->reporting_rank);
  server->hellos++;
  finish(server, &failure);
}

static void on_warning(struct watcher *warning) {
  struct root_server *server = CONTAINER_OF(warning, struct root_server, warning);
  char report[SETTING_TEXT_SIZE];
  LOG(LOG_WARN, "start-up is still waiting: %s", rank_table_report(&server->ranks, report));
}

static void on_deadline(struct watcher *deadline) {
  struct root_server *server = CONTAINER_OF(deadline, struct root_server, deadline);
  if (server->tree.is_finished) {
    stop_listening(server);
    return;
  }
  char report[SETTING_TEXT_SIZE];
  struct error failure;
  error_describe(&failure, ecclTimeout, "start-up timed out after %g s: %s",
                 server->timeout_ms / 1e3, rank_table_report(&server->ranks, report));
  finish(server, &failure);
}

/* ---- Opening, running and closing ---- */

ecclResult_t root_server_open(struct root_server *server, int listen_socket, int lock,
                              const struct unique_id *id, const struct settings *settings,
                              struct error *error) {
  static const struct bootstrap_tree_events events = {on_message, on_neighbour_failed, on_failed};
  static const struct listener_events listener_events = {on_hello, bootstrap_tree_accept_failed,
                                                         on_wrong_version, on_no_tls};
  memset(server, 0, sizeof *server);
  server->lock = lock;
  watcher_init(&server->warning, &server->tree.loop, on_warning);
  watcher_init(&server->deadline, &server->tree.loop, on_deadline);
  watcher_init(&server->report_timer, &server->tree.loop, on_report_timeout);
  if (bootstrap_tree_open(&server->tree, &events, id, settings, error)) {
    descriptor_close(&listen_socket);
    return error->result;
  }
  return bootstrap_tree_listen(&server->tree, listen_socket, id, &listener_events, error);
}

bool root_server_step(struct root_server *server, int64_t deadline) {
  struct bootstrap_tree *tree = &server->tree;
  bool had_events = event_loop_step(&tree->loop, deadline);
  limit_neighbours(tree);
  if (tree->is_finished && server->hellos >= server->expected_hellos)
    stop_listening(server);
  if (tree->is_finished && !tree->neighbour_count)
    server->phase = tree->listener.events ? ROOT_FAILED : ROOT_DONE;
  return had_events;
}

void root_server_stop(struct root_server *server) {
  struct error failure;
  error_describe(&failure, ecclRemoteError, "the process that made the id gave up start-up");
  finish(server, &failure);
  stop_listening(server);
}

void root_server_close(struct root_server *server) {
  stop_listening(server);
  bootstrap_tree_close(&server->tree);
  rank_table_free(&server->ranks);
}
