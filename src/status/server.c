#include "status/server.h"

#include "base/fork.h"
#include "core/progress.h"
#include "net/byte_queue.h"
#include "net/socket.h"
#include "net/socket_owner.h"
#include "status/relay.h"
#include "status/report.h"

#include <sys/socket.h>

/* Further askers wait in the listener's queue. */
#define MAX_ASKERS 8
#define ASKER_TIME (2 * SECOND)
/* A connection that cannot be accepted keeps the socket readable, which would keep a core busy.
 * Refused connections are followed by the same pause, so that another user cannot do that either.
 */
#define ACCEPT_PAUSE (50 * MILLISECOND)
#define ACCEPTS_PER_EVENT 64

struct asker {
  struct watcher watcher;
  int64_t deadline;
  struct status_request request;
  size_t received;
  uint64_t query;
  struct byte_queue replies;
  bool has_failed;
};

static struct server {
  bool is_open;
  struct watcher acceptor;
  struct asker askers[MAX_ASKERS];
} server;

AFTER_FORK_IN_CHILD() {
  server = (struct server){0};
}

/* ---- Replies ---- */

static void append(struct asker *asker, const void *data, size_t bytes) {
  asker->has_failed |= !byte_queue_append(&asker->replies, data, bytes);
}

static void begin_reply(struct asker *asker, enum status_reply_kind kind, uint64_t communicator,
                        size_t bytes) {
  append(asker, &(struct status_reply){kind, (uint32_t)bytes, communicator},
         sizeof(struct status_reply));
}

static void reply_with_rank(struct asker *asker, const struct comm_shared *shared,
                            struct rank_report report) {
  begin_reply(asker, REPLY_RANK, report_communicator_id(shared), sizeof report);
  append(asker, &report, sizeof report);
}

static void answer_query(struct asker *asker) {
  asker->query = asker->request.query;
  LIST_FOR_EACH(struct comm_shared, shared, progress_comms(), link) {
    struct communicator_report report = report_communicator(shared);
    begin_reply(asker, REPLY_COMMUNICATOR, report_communicator_id(shared), sizeof report);
    append(asker, &report, sizeof report);
    if (report.size) {
      reply_with_rank(asker, shared, report_rank(shared));
      relay_start(shared, asker->query);
    }
  }
  begin_reply(asker, REPLY_ANSWERED, 0, 0);
}

static void answer_with_roster(struct asker *asker, uint64_t communicator) {
  LIST_FOR_EACH(struct comm_shared, shared, progress_comms(), link) {
    if (report_communicator_id(shared) != communicator)
      continue;
    int size = shared->parent.size;
    begin_reply(asker, REPLY_ROSTER, communicator, (size_t)size * sizeof(struct roster_entry));
    for (int peer = 0; peer < size; peer++) {
      struct roster_entry entry = report_peer(shared, peer);
      append(asker, &entry, sizeof entry);
    }
    return;
  }
}

/* ---- An asker's connection ---- */

static void close_asker(struct asker *asker) {
  watcher_close(&asker->watcher);
  byte_queue_free(&asker->replies);
}

static void receive_request(struct asker *asker) {
  const struct status_request *request = &asker->request;
  asker->has_failed |= !socket_receive_short(asker->watcher.socket, &asker->request,
                                             sizeof *request, &asker->received);
  if (asker->received < sizeof *request)
    return;
  asker->received = 0;
  if (request->magic != WIRE_MAGIC || request->version != WIRE_VERSION)
    begin_reply(asker, REPLY_WRONG_VERSION, 0, 0);
  else if (request->roster_of)
    answer_with_roster(asker, request->roster_of);
  else
    answer_query(asker);
}

static void send_replies(struct asker *asker) {
  struct byte_queue *queue = &asker->replies;
  if (asker->has_failed || !byte_queue_length(queue))
    return;
  ssize_t sent = send(asker->watcher.socket, queue->data + queue->start, byte_queue_length(queue),
                      MSG_NOSIGNAL);
  queue->start += sent > 0 ? (size_t)sent : 0;
  asker->has_failed |= sent < 0 && !socket_would_block();
}

/* No request is read while replies wait, which bounds their memory. */
static void on_asker_ready(struct watcher *watcher) {
  struct asker *asker = CONTAINER_OF(watcher, struct asker, watcher);
  if (!byte_queue_length(&asker->replies))
    receive_request(asker);
  send_replies(asker);
  if (asker->has_failed || clock_now() >= asker->deadline ||
      !watcher_watch(watcher, byte_queue_length(&asker->replies) ? EPOLLOUT : EPOLLIN))
    close_asker(asker);
}

void status_server_on_control(struct comm_shared *shared, int peer,
                              const struct control_message *message) {
  uint64_t query = 0;
  struct rank_report report;
  if (!relay_receive(shared, peer, message, &query, &report))
    return;
  for (struct asker *asker = server.askers; asker < server.askers + MAX_ASKERS; asker++) {
    if (asker->watcher.events && asker->query == query) {
      reply_with_rank(asker, shared, report);
      watcher_watch(&asker->watcher, EPOLLOUT);
    }
  }
}

/* ---- Listening ---- */

static struct asker *free_asker(void) {
  for (struct asker *asker = server.askers; asker < server.askers + MAX_ASKERS; asker++)
    if (!asker->watcher.events)
      return asker;
  return NULL;
}

static void open_asker(struct asker *asker, int socket) {
  *asker = (struct asker){.deadline = clock_now() + ASKER_TIME};
  watcher_init(&asker->watcher, &process_loop, on_asker_ready);
  asker->watcher.socket = socket;
  watcher_schedule(&asker->watcher, asker->deadline);
  if (!watcher_watch(&asker->watcher, EPOLLIN))
    close_asker(asker);
}

static void on_acceptor_ready(struct watcher *acceptor) {
  bool must_pause = false;
  for (int i = 0; i < ACCEPTS_PER_EVENT; i++) {
    struct asker *asker = free_asker();
    int socket = asker ? socket_accept(acceptor->socket) : -1;
    if (socket < 0) {
      must_pause |= !asker || !socket_would_block();
      break;
    }
    if (socket_peer_owner(socket) == OWNER_SAME_USER) {
      open_asker(asker, socket);
    } else {
      descriptor_close(&socket);
      must_pause = true;
    }
  }
  if (!watcher_watch(acceptor, must_pause ? 0 : EPOLLIN) || must_pause)
    watcher_schedule(acceptor, clock_now() + ACCEPT_PAUSE);
}

void status_server_open(void) {
  uint64_t name = 0;
  struct error error;
  if (server.is_open || random_fill(&name, sizeof name, &error))
    return;
  watcher_init(&server.acceptor, &process_loop, on_acceptor_ready);
  server.acceptor.socket = socket_listen_status(name);
  server.is_open = server.acceptor.socket >= 0 && watcher_watch(&server.acceptor, EPOLLIN);
  if (server.is_open)
    return;
  error_describe_system(&error, "this process cannot be asked for its status");
  LOG(LOG_INFO, "%s", error.text);
  watcher_close(&server.acceptor);
}

void status_server_close(void) {
  watcher_close(&server.acceptor);
  for (struct asker *asker = server.askers; asker < server.askers + MAX_ASKERS; asker++)
    close_asker(asker);
  server.is_open = false;
}
