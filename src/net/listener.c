#include "net/listener.h"

#include "net/socket_owner.h"

#include <sys/socket.h>

/* After a connection could not be accepted, so that it does not keep a core busy. */
#define REST_TIME (100 * MILLISECOND)

void lobby_answer(int socket, enum reply reply) {
  struct answer answer = {ANSWER_MAGIC, WIRE_VERSION, reply};
  send(socket, &answer, sizeof answer, MSG_NOSIGNAL);
}

static void judge(struct lobby *lobby, int socket, struct greeting greeting) {
  bool is_proven = secret_equal(&greeting.credentials.token, &lobby->token);
  enum socket_owner owner =
      is_proven && lobby->needs_same_user ? socket_peer_owner(socket) : OWNER_SAME_USER;
  if (owner == OWNER_UNKNOWN)
    lobby->events->exhausted(lobby);
  is_proven &= owner == OWNER_SAME_USER;
  if (is_proven && greeting.credentials.version == WIRE_VERSION) {
    lobby->events->admit(lobby, socket, &greeting);
    return;
  }
  if (is_proven && lobby->events->other_version)
    lobby->events->other_version(lobby, &greeting);
  lobby_answer(socket, is_proven ? REPLY_WRONG_VERSION : REPLY_WRONG_TOKEN);
  descriptor_close(&socket);
}

static void hear_stranger(struct trigger *trigger) {
  struct stranger *stranger = CONTAINER_OF(trigger, struct stranger, trigger);
  struct greeting *greeting = &stranger->greeting;
  ssize_t got = recv(trigger->socket, (char *)greeting + stranger->received,
                     sizeof *greeting - stranger->received, 0);
  bool is_connected = got > 0 || (got < 0 && socket_would_block());
  stranger->received += got > 0 ? (size_t)got : 0;
  bool is_junk = stranger->received >= sizeof greeting->credentials.magic &&
                 greeting->credentials.magic != WIRE_MAGIC;
  if (!is_junk && stranger->received == sizeof *greeting)
    judge(stranger->lobby, trigger_take_socket(trigger), *greeting);
  else if (is_junk || !is_connected || clock_now() >= stranger->deadline ||
           !trigger_watch(trigger, EPOLLIN))
    trigger_drop(trigger);
  else
    trigger_schedule(trigger, stranger->deadline);
}

static struct stranger *oldest_stranger(struct lobby *lobby) {
  struct stranger *oldest = NULL;
  for (struct stranger *seat = lobby->strangers; seat < lobby->strangers + LOBBY_SEATS; seat++)
    if (seat->trigger.socket >= 0 && (!oldest || seat->deadline < oldest->deadline))
      oldest = seat;
  return oldest;
}

static struct stranger *free_seat(struct lobby *lobby) {
  for (struct stranger *seat = lobby->strangers; seat < lobby->strangers + LOBBY_SEATS; seat++)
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
  struct lobby *lobby = CONTAINER_OF(door, struct lobby, door);
  if (!door->events) {
    lobby_set_full(lobby, lobby->is_full);
    return;
  }
  struct stranger *seat = free_seat(lobby);
  int socket = seat ? socket_accept(door->socket) : -1;
  if (socket >= 0) {
    seat->trigger.socket = socket;
    seat->deadline = clock_now() + LOBBY_TIME;
    seat->received = 0;
    hear_stranger(&seat->trigger);
    return;
  }
  if (seat && !socket_lacks_resources())
    return;
  struct stranger *oldest = oldest_stranger(lobby);
  if (oldest) {
    evict(oldest);
    return;
  }
  lobby->events->exhausted(lobby);
  if (lobby->events && trigger_watch(door, 0))
    trigger_schedule(door, clock_now() + REST_TIME);
}

void lobby_set_full(struct lobby *lobby, bool is_full) {
  lobby->is_full = is_full;
  if (lobby->events && !trigger_watch(&lobby->door, is_full ? 0 : EPOLLIN))
    trigger_schedule(&lobby->door, clock_now() + REST_TIME);
}

ecclResult_t lobby_open(struct lobby *lobby, struct reactor *reactor, int listener,
                        const struct secret *token, const struct lobby_events *events,
                        struct error *error) {
  *lobby = (struct lobby){.events = events, .token = *token};
  for (struct stranger *seat = lobby->strangers; seat < lobby->strangers + LOBBY_SEATS; seat++) {
    trigger_init(&seat->trigger, reactor, hear_stranger);
    seat->lobby = lobby;
  }
  trigger_init(&lobby->door, reactor, open_door);
  lobby->door.socket = listener;
  if (listener >= 0 && trigger_watch(&lobby->door, EPOLLIN))
    return ecclSuccess;
  lobby_close(lobby);
  return error_system(error, "cannot listen for peers");
}

void lobby_close(struct lobby *lobby) {
  if (!lobby->events)
    return;
  lobby->events = NULL;
  trigger_drop(&lobby->door);
  for (int i = 0; i < LOBBY_SEATS; i++)
    trigger_drop(&lobby->strangers[i].trigger);
}
