#include "net/listener.h"

#include "net/socket_owner.h"

#include <sys/socket.h>

/* After a connection could not be accepted, so that it does not keep a core busy. */
#define REST_TIME (100 * MILLISECOND)

void listener_answer(int socket, enum reply reply) {
  struct answer answer = {ANSWER_MAGIC, WIRE_VERSION, reply};
  send(socket, &answer, sizeof answer, MSG_NOSIGNAL);
}

static void judge(struct listener *listener, int socket, struct hello hello) {
  bool is_proven = secret_equal(&hello.credentials.token, &listener->token);
  enum socket_owner owner =
      is_proven && listener->needs_same_user ? socket_peer_owner(socket) : OWNER_SAME_USER;
  if (owner == OWNER_UNKNOWN)
    listener->events->exhausted(listener);
  is_proven &= owner == OWNER_SAME_USER;
  if (is_proven && hello.credentials.version == WIRE_VERSION) {
    listener->events->admit(listener, socket, &hello);
    return;
  }
  if (is_proven && listener->events->other_version)
    listener->events->other_version(listener, &hello);
  listener_answer(socket, is_proven ? REPLY_WRONG_VERSION : REPLY_WRONG_TOKEN);
  descriptor_close(&socket);
}

static void hear_stranger(struct trigger *trigger) {
  struct stranger *stranger = CONTAINER_OF(trigger, struct stranger, trigger);
  struct hello *hello = &stranger->hello;
  ssize_t got = recv(trigger->socket, (char *)hello + stranger->received,
                     sizeof *hello - stranger->received, 0);
  bool is_connected = got > 0 || (got < 0 && socket_would_block());
  stranger->received += got > 0 ? (size_t)got : 0;
  bool is_junk = stranger->received >= sizeof hello->credentials.magic &&
                 hello->credentials.magic != WIRE_MAGIC;
  if (!is_junk && stranger->received == sizeof *hello)
    judge(stranger->listener, trigger_take_socket(trigger), *hello);
  else if (is_junk || !is_connected || clock_now() >= stranger->deadline ||
           !trigger_watch(trigger, EPOLLIN))
    trigger_drop(trigger);
  else
    trigger_schedule(trigger, stranger->deadline);
}

static struct stranger *oldest_stranger(struct listener *listener) {
  struct stranger *oldest = NULL;
  for (struct stranger *seat = listener->strangers; seat < listener->strangers + LISTENER_SEATS;
       seat++)
    if (seat->trigger.socket >= 0 && (!oldest || seat->deadline < oldest->deadline))
      oldest = seat;
  return oldest;
}

static struct stranger *free_seat(struct listener *listener) {
  for (struct stranger *seat = listener->strangers; seat < listener->strangers + LISTENER_SEATS;
       seat++)
    if (seat->trigger.socket < 0)
      return seat;
  return NULL;
}

/* With a last hearing, since its greeting may have come meanwhile. */
static void evict(struct stranger *stranger) {
  stranger->deadline = 0;
  hear_stranger(&stranger->trigger);
}

static void open_door(struct trigger *door) {
  struct listener *listener = CONTAINER_OF(door, struct listener, door);
  if (!door->events) {
    listener_set_full(listener, listener->is_full);
    return;
  }
  struct stranger *seat = free_seat(listener);
  int socket = seat ? socket_accept(door->socket) : -1;
  if (socket >= 0) {
    seat->trigger.socket = socket;
    seat->deadline = clock_now() + LISTENER_TIME;
    seat->received = 0;
    hear_stranger(&seat->trigger);
    return;
  }
  if (seat && !socket_lacks_resources())
    return;
  struct stranger *oldest = oldest_stranger(listener);
  if (oldest) {
    evict(oldest);
    return;
  }
  listener->events->exhausted(listener);
  if (listener->events && trigger_watch(door, 0))
    trigger_schedule(door, clock_now() + REST_TIME);
}

void listener_set_full(struct listener *listener, bool is_full) {
  listener->is_full = is_full;
  if (listener->events && !trigger_watch(&listener->door, is_full ? 0 : EPOLLIN))
    trigger_schedule(&listener->door, clock_now() + REST_TIME);
}

ecclResult_t listener_open(struct listener *listener, struct reactor *reactor, int listen_socket,
                           const struct secret *token, const struct listener_events *events,
                           struct error *error) {
  *listener = (struct listener){.events = events, .token = *token};
  for (struct stranger *seat = listener->strangers; seat < listener->strangers + LISTENER_SEATS;
       seat++) {
    trigger_init(&seat->trigger, reactor, hear_stranger);
    seat->listener = listener;
  }
  trigger_init(&listener->door, reactor, open_door);
  listener->door.socket = listen_socket;
  if (listen_socket >= 0 && trigger_watch(&listener->door, EPOLLIN))
    return ecclSuccess;
  listener_close(listener);
  return error_system(error, "cannot listen for peers");
}

void listener_close(struct listener *listener) {
  if (!listener->events)
    return;
  listener->events = NULL;
  trigger_drop(&listener->door);
  for (int i = 0; i < LISTENER_SEATS; i++)
    trigger_drop(&listener->strangers[i].trigger);
}
