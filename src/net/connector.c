#include "net/connector.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#define HEAD_START (50 * MILLISECOND)
/* The pause before another try doubles this often: from 1 ms to a quarter of a second. */
#define RETRIES 9

struct dial_route route_to(const struct endpoint *endpoint, uint64_t network) {
  struct dial_route route = {.port = endpoint->port};
  if (endpoint->network == network) {
    route.addresses[route.count++] = address_loopback();
    return route;
  }
  for (int i = 0; i < endpoint->address_count && i < ENDPOINT_ADDRESSES; i++)
    if (!address_is_loopback(&endpoint->addresses[i]))
      route.addresses[route.count++] = endpoint->addresses[i];
  return route;
}

static struct attempt *attempts_end(struct dialer *dialer) {
  return dialer->attempts + dialer->route.count;
}

static void give_up(struct dialer *dialer, int reason) {
  dialer->reason = reason;
  for (struct attempt *attempt = dialer->attempts; attempt < attempts_end(dialer); attempt++) {
    trigger_drop(&attempt->trigger);
    attempt->state = ATTEMPT_OVER;
  }
  trigger_schedule(&dialer->defeat, clock_now());
}

static bool ends_all_attempts(const struct dialer *dialer) {
  return socket_lacks_resources() || errno == EPROTONOSUPPORT ||
         (errno == EACCES && dialer->persists);
}

/* A full queue, or a lobby that needed the seat. */
static bool is_passing(int reason) {
  return reason == EAGAIN || reason == ECONNRESET || reason == EPIPE;
}

static void fail(struct attempt *attempt, int reason) {
  struct dialer *dialer = attempt->dialer;
  errno = attempt->reason = reason;
  if (ends_all_attempts(dialer)) {
    give_up(dialer, reason);
    return;
  }
  trigger_drop(&attempt->trigger);
  bool retries =
      dialer->persists || reason == EAGAIN || (is_passing(reason) && attempt->failures < RETRIES);
  attempt->failures += attempt->failures < RETRIES;
  attempt->state = retries ? ATTEMPT_WAITING : ATTEMPT_OVER;
  if (retries)
    trigger_schedule(&attempt->trigger, clock_now() + (MILLISECOND << (attempt->failures - 1)));

  bool has_hope = false;
  for (struct attempt *other = dialer->attempts; other < attempts_end(dialer); other++) {
    has_hope |= other->state != ATTEMPT_OVER;
    if (other->state == ATTEMPT_WAITING && !other->failures) {
      trigger_schedule(&other->trigger, clock_now());
      break;
    }
  }
  if (!has_hope)
    give_up(dialer, reason);
}

static void await(struct attempt *attempt, enum attempt_state state, uint32_t events) {
  attempt->state = state;
  if (!trigger_watch(&attempt->trigger, events))
    fail(attempt, ENOMEM);
}

/* A new socket takes so short a message whole or not at all. */
static void greet(struct attempt *attempt) {
  int socket = attempt->trigger.socket;
  const struct greeting *greeting = &attempt->dialer->greeting;
  if (socket_connected(socket) && send(socket, greeting, sizeof *greeting, MSG_NOSIGNAL) > 0)
    await(attempt, ATTEMPT_GREETED, EPOLLIN);
  else if (socket_would_block())
    await(attempt, ATTEMPT_CONNECTING, EPOLLOUT);
  else if (errno == ECONNREFUSED && socket_was_rejected_by_icmp(socket))
    fail(attempt, EPERM);
  else
    fail(attempt, errno);
}

static void connect_anew(struct attempt *attempt) {
  struct dialer *dialer = attempt->dialer;
  const struct dial_route *route = &dialer->route;
  attempt->received = 0;
  attempt->trigger.socket =
      route->unix_name
          ? socket_connect_unix(route->unix_name)
          : socket_connect_tcp(&route->addresses[attempt - dialer->attempts], route->port);
  if (attempt->trigger.socket >= 0)
    greet(attempt);
  else /* A rule of the host's firewall is no refusal of the token. */
    fail(attempt, errno == EACCES ? EPERM : errno);
}

/* 0 for a welcome. */
static int reason_in(const struct answer *answer) {
  if (answer->magic != ANSWER_MAGIC)
    return EPROTO;
  switch (answer->reply) {
  case REPLY_WELCOME:
    return 0;
  case REPLY_WRONG_TOKEN:
    return EACCES;
  case REPLY_WRONG_VERSION:
    return EPROTONOSUPPORT;
  case REPLY_USED_UP:
    return EALREADY;
  default:
    return EPROTO;
  }
}

static void hear_answer(struct attempt *attempt) {
  struct dialer *dialer = attempt->dialer;
  ssize_t got = recv(attempt->trigger.socket, (char *)&attempt->answer + attempt->received,
                     sizeof attempt->answer - attempt->received, 0);
  if (got == 0 || (got < 0 && !socket_would_block()))
    fail(attempt, got == 0 ? ECONNRESET : errno);
  if (got <= 0 || (attempt->received += (size_t)got) < sizeof attempt->answer)
    return;
  dialer->listener_version = attempt->answer.version;
  if (reason_in(&attempt->answer)) {
    fail(attempt, reason_in(&attempt->answer));
    return;
  }
  int socket = trigger_take_socket(&attempt->trigger);
  socket_ignore_icmp(socket);
  dialer_stop(dialer);
  dialer->done(dialer, socket);
}

static void advance(struct trigger *trigger) {
  struct attempt *attempt = CONTAINER_OF(trigger, struct attempt, trigger);
  if (attempt->state == ATTEMPT_WAITING)
    connect_anew(attempt);
  else if (attempt->state == ATTEMPT_CONNECTING)
    greet(attempt);
  else
    hear_answer(attempt);
}

static void admit_defeat(struct trigger *defeat) {
  struct dialer *dialer = CONTAINER_OF(defeat, struct dialer, defeat);
  dialer_stop(dialer);
  dialer->done(dialer, -1);
}

void dialer_start(struct dialer *dialer, struct reactor *reactor) {
  dialer->is_active = true;
  trigger_init(&dialer->defeat, reactor, admit_defeat);
  for (int i = 0; i < dialer->route.count; i++) {
    struct attempt *attempt = &dialer->attempts[i];
    *attempt = (struct attempt){.dialer = dialer};
    trigger_init(&attempt->trigger, reactor, advance);
    if (i > 0)
      trigger_schedule(&attempt->trigger, clock_now() + i * HEAD_START);
  }
  if (dialer->route.count)
    connect_anew(&dialer->attempts[0]);
  else
    give_up(dialer, ENETUNREACH);
}

void dialer_stop(struct dialer *dialer) {
  if (!dialer->is_active)
    return;
  dialer->is_active = false;
  trigger_drop(&dialer->defeat);
  for (struct attempt *attempt = dialer->attempts; attempt < attempts_end(dialer); attempt++)
    trigger_drop(&attempt->trigger);
}

bool dialer_has_greeted(const struct dialer *dialer) {
  for (int i = 0; i < dialer->route.count; i++)
    if (dialer->attempts[i].state == ATTEMPT_GREETED)
      return true;
  return false;
}

bool dialer_found_no_listener(const struct dialer *dialer) {
  for (int i = 0; i < dialer->route.count; i++) {
    const struct address *address = &dialer->route.addresses[i];
    int reason = dialer->attempts[i].reason;
    /* Hosts give their container bridges the same address, so a call to one never leaves. */
    if ((reason == ECONNREFUSED || reason == EACCES || reason == EPROTO) &&
        (dialer->route.unix_name || address_is_loopback(address) || endpoint_is_remote(address)))
      return true;
  }
  return false;
}

void dialer_leave_note(const struct dialer *dialer, const void *note, size_t bytes) {
  for (int i = 0; i < dialer->route.count; i++)
    if (dialer->attempts[i].state == ATTEMPT_GREETED)
      send(dialer->attempts[i].trigger.socket, note, bytes, MSG_NOSIGNAL);
}

static const char *fate_of(const struct attempt *attempt, char *text, size_t capacity) {
  switch (attempt->reason) {
  case 0:
    return "no answer";
  case EACCES:
    return "another job's listener";
  case EPROTO:
    return "another program's listener";
  case EALREADY:
    return "the id is already used";
  default:
    return strerror_r(attempt->reason, text, capacity);
  }
}

const char *dialer_report(const struct dialer *dialer, char text[SETTING_TEXT_SIZE]) {
  const struct dial_route *route = &dialer->route;
  snprintf(text, SETTING_TEXT_SIZE, "%s", route->count ? "" : "it has only loopback addresses");
  for (int i = 0; i < route->count; i++) {
    char address[ADDRESS_TEXT_SIZE];
    char fate[64];
    char item[160];
    snprintf(item, sizeof item, "%s port %d: %s", address_text(&route->addresses[i], address),
             route->port, fate_of(&dialer->attempts[i], fate, sizeof fate));
    settings_list_name(text, item);
  }
  return text;
}
