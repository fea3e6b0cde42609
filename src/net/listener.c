#include "net/listener.h"

#include "net/socket.h"
#include "net/socket_owner.h"

#include <errno.h>
#include <poll.h>

/* A process that is busy moving data dispatches its loop only every few milliseconds, so each event
 * takes many connections from the queue. The limit bounds the time that a flood holds the lock. */
#define ACCEPTS_PER_EVENT 64
/* A connection that cannot be accepted keeps the socket readable, which would keep a core busy. */
#define ACCEPT_RETRY_DELAY (100 * MILLISECOND)

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is declared */
#define FOR_EACH_SLOT(slot, listener)                                                              \
  for (struct pending_connection *slot = (listener)->pending;                                      \
       (slot) < (listener)->pending + LISTENER_MAX_PENDING; (slot)++)
/* NOLINTEND(bugprone-macro-parentheses) */

void listener_reply(struct session session, enum hello_status status) {
  struct hello_reply reply = {HELLO_REPLY_MAGIC, WIRE_VERSION, status};
  session_send_short(session, &reply, sizeof reply);
}

/* ---- Judging a hello ---- */

static bool is_authentic(struct listener *listener, struct session session,
                         const struct hello *hello) {
  struct secret proof = key_for_same_user(&listener->key);
  bool is_local = socket_path(session.socket).is_local;
  if (!session.tls && !(is_local && secret_equal(&hello->proof, &proof)))
    return false;
  if (!listener->needs_same_user)
    return true;
  enum socket_owner owner = is_local ? socket_peer_owner(session.socket) : OWNER_OTHER_USER;
  if (owner == OWNER_UNKNOWN)
    listener->events->accept_failed(listener);
  return owner == OWNER_SAME_USER;
}

static enum hello_status judge(struct listener *listener, struct session session,
                               const struct hello *hello) {
  const struct listener_events *events = listener->events;
  if (hello->version != WIRE_VERSION) {
    if (events->wrong_version && is_authentic(listener, session, hello))
      events->wrong_version(listener, hello);
    return HELLO_WRONG_VERSION;
  }
  bool is_report = hello->flags & HELLO_REPORTS_NO_TLS;
  if (!is_report && !session.tls && !socket_path(session.socket).is_local)
    return HELLO_NEEDS_TLS;
  if (!is_report)
    return is_authentic(listener, session, hello) ? HELLO_ACCEPTED : HELLO_WRONG_KEY;
  if (!events->no_tls || hello->job_tag != listener->job_tag || listener->needs_same_user)
    return HELLO_WRONG_KEY;
  events->no_tls(listener, hello);
  return HELLO_NO_TLS;
}

static void answer(struct listener *listener, struct session session, struct hello hello) {
  enum hello_status status = judge(listener, session, &hello);
  if (status == HELLO_ACCEPTED) {
    listener->events->accepted(listener, session, &hello);
  } else {
    listener_reply(session, status);
    session_close(&session);
  }
}

/* ---- Connections that have yet to send a hello ---- */

static struct session session_of(const struct pending_connection *pending) {
  return (struct session){pending->watcher.socket, pending->tls};
}

static struct session vacate(struct pending_connection *pending) {
  struct listener *listener = pending->listener;
  struct session session = {watcher_take_socket(&pending->watcher), pending->tls};
  pending->tls = NULL;
  if (listener->is_full) {
    listener->is_full = false;
    listener_pause(listener, listener->is_paused);
  }
  return session;
}

/* These three return false and set errno if they cannot go on, for now or for good. */

static bool choose_protocol(struct pending_connection *pending) {
  unsigned char first = 0;
  if (!socket_peek(pending->watcher.socket, &first))
    return false;
  if (!tls_is_handshake(first)) {
    pending->state = PENDING_HELLO;
    return true;
  }
  if (tls_load(&(struct error){0})) {
    listener_reply(session_of(pending), HELLO_NO_TLS);
    errno = ENOPKG;
    return false;
  }
  pending->state = PENDING_HANDSHAKE;
  return (pending->tls = tls_open(pending->watcher.socket, true, &pending->listener->key)) != NULL;
}

static bool receive_hello(struct pending_connection *pending) {
  struct hello *hello = &pending->hello;
  pending->state = PENDING_HELLO;
  if (!session_receive_short(session_of(pending), hello, sizeof *hello, &pending->received))
    return false;
  bool is_junk = pending->received >= sizeof hello->magic && hello->magic != WIRE_MAGIC;
  errno = is_junk ? EPROTO : EAGAIN;
  return !is_junk && pending->received == sizeof *hello;
}

static bool advance(struct pending_connection *pending) {
  return (pending->state != PENDING_SILENT || choose_protocol(pending)) &&
         (pending->state != PENDING_HANDSHAKE || tls_handshake(pending->tls)) &&
         receive_hello(pending);
}

static void on_pending_ready(struct watcher *watcher) {
  struct pending_connection *pending = CONTAINER_OF(watcher, struct pending_connection, watcher);
  if (advance(pending)) {
    answer(pending->listener, vacate(pending), pending->hello);
  } else if (socket_would_block() && clock_now() < pending->deadline &&
             watcher_watch(watcher, EPOLLIN)) {
    watcher_schedule(watcher, pending->deadline);
  } else {
    struct session session = vacate(pending);
    session_close(&session);
  }
}

static bool has_shown_key(const struct pending_connection *pending) {
  return pending->tls && tls_peer_has_key(pending->tls);
}

/* Returns false if every pending connection has shown the key. */
static bool evict_oldest(struct listener *listener) {
  struct pending_connection *oldest = NULL;
  FOR_EACH_SLOT(slot, listener) {
    if (slot->watcher.socket >= 0 && (!oldest || slot->deadline < oldest->deadline) &&
        !has_shown_key(slot))
      oldest = slot;
  }
  if (!oldest)
    return false;
  /* It is read once more first, since its proof may have arrived meanwhile. */
  on_pending_ready(&oldest->watcher);
  if (oldest->watcher.socket >= 0 && !has_shown_key(oldest)) {
    struct session session = vacate(oldest);
    session_close(&session);
  }
  return true;
}

/* ---- Accepting ---- */

static struct pending_connection *free_slot(struct listener *listener) {
  FOR_EACH_SLOT(slot, listener) {
    if (slot->watcher.socket < 0)
      return slot;
  }
  return NULL;
}

static bool has_pending(const struct listener *listener) {
  for (int i = 0; i < LISTENER_MAX_PENDING; i++)
    if (listener->pending[i].watcher.socket >= 0)
      return true;
  return false;
}

/* Only while a connection is queued: otherwise it would evict, or report a lack of descriptors,
 * for nothing. */
static void accept_or_evict(struct listener *listener) {
  struct watcher *acceptor = &listener->acceptor;
  struct pending_connection *slot = free_slot(listener);
  int socket = slot ? socket_accept(acceptor->socket) : -1;
  if (socket >= 0) {
    slot->watcher.socket = socket;
    slot->state = PENDING_SILENT;
    slot->deadline = clock_now() + LISTENER_HELLO_TIMEOUT;
    slot->received = 0;
    on_pending_ready(&slot->watcher);
    return;
  }
  if (slot && !socket_lacks_resources())
    return;
  /* There is no free slot or no free descriptor. */
  if (has_pending(listener)) {
    if (!evict_oldest(listener)) {
      listener->is_full = true;
      watcher_watch(acceptor, 0);
    }
    return;
  }
  listener->events->accept_failed(listener);
  if (listener->events && watcher_watch(acceptor, 0))
    watcher_schedule(acceptor, clock_now() + ACCEPT_RETRY_DELAY);
}

static void on_acceptor_ready(struct watcher *acceptor) {
  struct listener *listener = CONTAINER_OF(acceptor, struct listener, acceptor);
  if (!acceptor->events) { /* the retry delay is over */
    listener_pause(listener, listener->is_paused);
    return;
  }
  /* A callback that pauses or closes the listener clears `events`. */
  struct pollfd queue = {.fd = acceptor->socket, .events = POLLIN};
  for (int i = 0; i < ACCEPTS_PER_EVENT && acceptor->events && poll(&queue, 1, 0) > 0; i++)
    accept_or_evict(listener);
}

void listener_pause(struct listener *listener, bool is_paused) {
  listener->is_paused = is_paused;
  if (listener->events &&
      !watcher_watch(&listener->acceptor, is_paused || listener->is_full ? 0 : EPOLLIN))
    watcher_schedule(&listener->acceptor, clock_now() + ACCEPT_RETRY_DELAY);
}

void listener_replace_socket(struct listener *listener, int listen_socket) {
  watcher_close(&listener->acceptor);
  listener->acceptor.socket = listen_socket;
  listener_pause(listener, listener->is_paused);
}

ecclResult_t listener_open(struct listener *listener, struct event_loop *loop, int listen_socket,
                           const struct key *key, const struct listener_events *events,
                           struct error *error) {
  *listener = (struct listener){.events = events, .key = *key};
  FOR_EACH_SLOT(slot, listener) {
    watcher_init(&slot->watcher, loop, on_pending_ready);
    slot->listener = listener;
  }
  watcher_init(&listener->acceptor, loop, on_acceptor_ready);
  listener->acceptor.socket = listen_socket;
  if (listen_socket >= 0 && watcher_watch(&listener->acceptor, EPOLLIN))
    return ecclSuccess;
  listener_close(listener);
  return error_system(error, "cannot listen for peers");
}

void listener_close(struct listener *listener) {
  if (!listener->events)
    return;
  listener->events = NULL;
  watcher_close(&listener->acceptor);
  FOR_EACH_SLOT(slot, listener) {
    struct session session = vacate(slot);
    session_close(&session);
  }
}
