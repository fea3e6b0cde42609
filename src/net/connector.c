#include "net/connector.h"

#include "net/socket.h"
#include "topology/interfaces.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define ATTEMPT_STAGGER (50 * MILLISECOND)
/* The delay before a retry doubles this many times, from 1 ms to a quarter of a second. */
#define RETRIES 9

struct connector_route connector_route_to(const struct listen_address *listen_address,
                                          uint64_t network) {
  struct connector_route route = {.port = listen_address->port};
  if (listen_address->network == network) {
    route.addresses[route.count++] = address_loopback();
    return route;
  }
  for (int i = 0; i < listen_address->address_count && i < MAX_LISTEN_ADDRESSES; i++)
    if (!address_is_loopback(&listen_address->addresses[i]))
      route.addresses[route.count++] = listen_address->addresses[i];
  return route;
}

static struct attempt *attempts_end(struct connector *connector) {
  return connector->attempts + connector->route.count;
}

static void fail_all(struct connector *connector, int reason) {
  connector->reason = reason;
  for (struct attempt *attempt = connector->attempts; attempt < attempts_end(connector);
       attempt++) {
    watcher_close(&attempt->watcher);
    attempt->state = ATTEMPT_FAILED;
  }
  watcher_schedule(&connector->failure_timer, clock_now());
}

static bool ends_all_attempts(const struct connector *connector) {
  return socket_lacks_resources() || errno == EPROTONOSUPPORT ||
         (errno == EACCES && connector->waits_for_listener);
}

/* The listener's queue was full, or the listener dropped the connection to make room. */
static bool is_transient(int reason) {
  return reason == EAGAIN || reason == ECONNRESET || reason == EPIPE;
}

static void fail_attempt(struct attempt *attempt, int reason) {
  struct connector *connector = attempt->connector;
  errno = attempt->reason = reason;
  if (ends_all_attempts(connector)) {
    fail_all(connector, reason);
    return;
  }
  watcher_close(&attempt->watcher);
  bool retries = connector->waits_for_listener || reason == EAGAIN ||
                 (is_transient(reason) && attempt->failures < RETRIES);
  attempt->failures += attempt->failures < RETRIES;
  attempt->state = retries ? ATTEMPT_WAITING : ATTEMPT_FAILED;
  if (retries)
    watcher_schedule(&attempt->watcher, clock_now() + (MILLISECOND << (attempt->failures - 1)));

  /* The next address need not wait for its turn any longer. */
  bool is_any_left = false;
  for (struct attempt *other = connector->attempts; other < attempts_end(connector); other++) {
    is_any_left |= other->state != ATTEMPT_FAILED;
    if (other->state == ATTEMPT_WAITING && !other->failures) {
      watcher_schedule(&other->watcher, clock_now());
      break;
    }
  }
  if (!is_any_left)
    fail_all(connector, reason);
}

static void wait_for(struct attempt *attempt, enum attempt_state state, uint32_t events) {
  attempt->state = state;
  if (!watcher_watch(&attempt->watcher, events))
    fail_attempt(attempt, ENOMEM);
}

static void send_hello(struct attempt *attempt) {
  int socket = attempt->watcher.socket;
  const struct hello *hello = &attempt->connector->hello;
  if (socket_connected(socket) && socket_send_short(socket, hello, sizeof *hello))
    wait_for(attempt, ATTEMPT_HELLO_SENT, EPOLLIN);
  else if (socket_would_block())
    wait_for(attempt, ATTEMPT_CONNECTING, EPOLLOUT);
  else if (errno == ECONNREFUSED && socket_was_rejected_by_icmp(socket))
    fail_attempt(attempt, EPERM);
  else
    fail_attempt(attempt, errno);
}

static void start_attempt(struct attempt *attempt) {
  struct connector *connector = attempt->connector;
  const struct connector_route *route = &connector->route;
  attempt->received = 0;
  attempt->watcher.socket =
      route->unix_name
          ? socket_connect_unix(route->unix_name)
          : socket_connect_tcp(&route->addresses[attempt - connector->attempts], route->port);
  if (attempt->watcher.socket >= 0)
    send_hello(attempt);
  else /* Here EACCES comes from this host's firewall, and must not be taken for a wrong token. */
    fail_attempt(attempt, errno == EACCES ? EPERM : errno);
}

/* Returns 0 if the hello was accepted. */
static int errno_of_reply(const struct hello_reply *reply) {
  if (reply->magic != HELLO_REPLY_MAGIC)
    return EPROTO;
  switch (reply->status) {
  case HELLO_ACCEPTED:
    return 0;
  case HELLO_WRONG_TOKEN:
    return EACCES;
  case HELLO_WRONG_VERSION:
    return EPROTONOSUPPORT;
  case HELLO_ID_USED:
    return EALREADY;
  default:
    return EPROTO;
  }
}

static void receive_reply(struct attempt *attempt) {
  struct connector *connector = attempt->connector;
  if (!socket_receive_short(attempt->watcher.socket, &attempt->reply, sizeof attempt->reply,
                            &attempt->received))
    fail_attempt(attempt, errno);
  if (attempt->received < sizeof attempt->reply)
    return;
  connector->listener_version = attempt->reply.version;
  if (errno_of_reply(&attempt->reply)) {
    fail_attempt(attempt, errno_of_reply(&attempt->reply));
    return;
  }
  int socket = watcher_take_socket(&attempt->watcher);
  socket_ignore_icmp(socket);
  connector_stop(connector);
  connector->done(connector, socket);
}

static void on_attempt_ready(struct watcher *watcher) {
  struct attempt *attempt = CONTAINER_OF(watcher, struct attempt, watcher);
  if (attempt->state == ATTEMPT_WAITING)
    start_attempt(attempt);
  else if (attempt->state == ATTEMPT_CONNECTING)
    send_hello(attempt);
  else
    receive_reply(attempt);
}

static void report_failure(struct watcher *failure_timer) {
  struct connector *connector = CONTAINER_OF(failure_timer, struct connector, failure_timer);
  connector_stop(connector);
  connector->done(connector, -1);
}

void connector_start(struct connector *connector, struct event_loop *loop) {
  connector->is_active = true;
  watcher_init(&connector->failure_timer, loop, report_failure);
  for (int i = 0; i < connector->route.count; i++) {
    struct attempt *attempt = &connector->attempts[i];
    *attempt = (struct attempt){.connector = connector};
    watcher_init(&attempt->watcher, loop, on_attempt_ready);
    if (i > 0)
      watcher_schedule(&attempt->watcher, clock_now() + i * ATTEMPT_STAGGER);
  }
  if (connector->route.count)
    start_attempt(&connector->attempts[0]);
  else
    fail_all(connector, ENETUNREACH);
}

void connector_stop(struct connector *connector) {
  if (!connector->is_active)
    return;
  connector->is_active = false;
  watcher_close(&connector->failure_timer);
  for (struct attempt *attempt = connector->attempts; attempt < attempts_end(connector); attempt++)
    watcher_close(&attempt->watcher);
}

bool connector_awaits_reply(const struct connector *connector) {
  for (int i = 0; i < connector->route.count; i++)
    if (connector->attempts[i].state == ATTEMPT_HELLO_SENT)
      return true;
  return false;
}

bool connector_found_no_listener(const struct connector *connector) {
  for (int i = 0; i < connector->route.count; i++) {
    const struct address *address = &connector->route.addresses[i];
    int reason = connector->attempts[i].reason;
    /* Container bridges have the same address on every host, so a refusal from an address that this
     * host also has says nothing about the peer. */
    if ((reason == ECONNREFUSED || reason == EACCES || reason == EPROTO) &&
        (connector->route.unix_name || address_is_loopback(address) ||
         interfaces_lack_address(address)))
      return true;
  }
  return false;
}

void connector_send_after_hello(const struct connector *connector, const void *data, size_t bytes) {
  for (int i = 0; i < connector->route.count; i++)
    if (connector->attempts[i].state == ATTEMPT_HELLO_SENT)
      socket_send_short(connector->attempts[i].watcher.socket, data, bytes);
}

static const char *describe_outcome(const struct attempt *attempt, char *text, size_t capacity) {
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

const char *connector_report(const struct connector *connector, char text[SETTING_TEXT_SIZE]) {
  const struct connector_route *route = &connector->route;
  snprintf(text, SETTING_TEXT_SIZE, "%s", route->count ? "" : "it has only loopback addresses");
  for (int i = 0; i < route->count; i++) {
    char address[ADDRESS_TEXT_SIZE];
    char outcome[64];
    char item[160];
    snprintf(item, sizeof item, "%s port %d: %s", address_text(&route->addresses[i], address),
             route->port, describe_outcome(&connector->attempts[i], outcome, sizeof outcome));
    settings_list_name(text, item);
  }
  return text;
}
