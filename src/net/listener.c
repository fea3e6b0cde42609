#include "net/listener.h"

#include "net/socket.h"
#include "net/socket_owner.h"

#include <poll.h>

/* A process that is busy moving data dispatches its loop only every few milliseconds, so each event
 * takes many connections from the queue. The limit bounds the time that a flood holds the lock. */
#define ACCEPTS_PER_EVENT 64
/* A connection that cannot be accepted keeps the socket readable, which would keep a core busy. */
#define ACCEPT_RETRY_DELAY (100 * MILLISECOND)

void listener_reply(int socket, enum hello_status status) {
  struct hello_reply reply = {HELLO_REPLY_MAGIC, WIRE_VERSION, status};
  socket_send_short(socket, &reply, sizeof reply);
}

static void authenticate(struct listener *listener, int socket, struct hello hello) {
  bool is_authentic = secret_equal(&hello.credentials.token, &listener->token);
  enum socket_owner owner =
      is_authentic && listener->needs_same_user ? socket_peer_owner(socket) : OWNER_SAME_USER;
  if (owner == OWNER_UNKNOWN)
    listener->events->accept_failed(listener);
  is_authentic &= owner == OWNER_SAME_USER;
  if (is_authentic && hello.credentials.version == WIRE_VERSION) {
    listener->events->accepted(listener, socket, &hello);
    return;
  }
  if (is_authentic && listener->events->wrong_version)
    listener->events->wrong_version(listener, &hello);
  listener_reply(socket, is_authentic ? HELLO_WRONG_VERSION : HELLO_WRONG_TOKEN);
  descriptor_close(&socket);
}

static void receive_hello(struct watcher *watcher) {
  struct pending_connection *pending = CONTAINER_OF(watcher, struct pending_connection, watcher);
  struct hello *hello = &pending->hello;
  bool is_connected =
      socket_receive_short(watcher->socket, hello, sizeof *hello, &pending->received);
  bool is_junk = pending->received >= sizeof hello->credentials.magic &&
                 hello->credentials.magic != WIRE_MAGIC;
  if (!is_junk && pending->received == sizeof *hello)
    authenticate(pending->listener, watcher_take_socket(watcher), *hello);
  else if (is_junk || !is_connected || clock_now() >= pending->deadline ||
           !watcher_watch(watcher, EPOLLIN))
    watcher_close(watcher);
  else
    watcher_schedule(watcher, pending->deadline);
}

static struct pending_connection *oldest_pending(struct listener *listener) {
  struct pending_connection *oldest = NULL;
  for (struct pending_connection *slot = listener->pending;
       slot < listener->pending + LISTENER_MAX_PENDING; slot++)
    if (slot->watcher.socket >= 0 && (!oldest || slot->deadline < oldest->deadline))
      oldest = slot;
  return oldest;
}

static struct pending_connection *free_slot(struct listener *listener) {
  for (struct pending_connection *slot = listener->pending;
       slot < listener->pending + LISTENER_MAX_PENDING; slot++)
    if (slot->watcher.socket < 0)
      return slot;
  return NULL;
}

/* Reads once more first, since the hello may have arrived meanwhile. */
static void evict(struct pending_connection *pending) {
  pending->deadline = 0;
  receive_hello(&pending->watcher);
}

/* Only while a connection is queued: otherwise it would evict, or report a lack of descriptors,
 * for nothing. */
static void accept_or_evict(struct listener *listener) {
  struct watcher *acceptor = &listener->acceptor;
  struct pending_connection *slot = free_slot(listener);
  int socket = slot ? socket_accept(acceptor->socket) : -1;
  if (socket >= 0) {
    slot->watcher.socket = socket;
    slot->deadline = clock_now() + LISTENER_HELLO_TIMEOUT;
    slot->received = 0;
    receive_hello(&slot->watcher);
    return;
  }
  if (slot && !socket_lacks_resources())
    return;
  /* There is no free slot or no free descriptor. */
  struct pending_connection *oldest = oldest_pending(listener);
  if (oldest) {
    evict(oldest);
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
  if (listener->events && !watcher_watch(&listener->acceptor, is_paused ? 0 : EPOLLIN))
    watcher_schedule(&listener->acceptor, clock_now() + ACCEPT_RETRY_DELAY);
}

void listener_replace_socket(struct listener *listener, int listen_socket) {
  watcher_close(&listener->acceptor);
  listener->acceptor.socket = listen_socket;
  listener_pause(listener, listener->is_paused);
}

ecclResult_t listener_open(struct listener *listener, struct event_loop *loop, int listen_socket,
                           const struct secret *token, const struct listener_events *events,
                           struct error *error) {
  *listener = (struct listener){.events = events, .token = *token};
  for (struct pending_connection *slot = listener->pending;
       slot < listener->pending + LISTENER_MAX_PENDING; slot++) {
    watcher_init(&slot->watcher, loop, receive_hello);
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
  for (int i = 0; i < LISTENER_MAX_PENDING; i++)
    watcher_close(&listener->pending[i].watcher);
}
