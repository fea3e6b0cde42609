#include "net/connector.h"

#include "net/host_watch.h"
#include "net/socket.h"
#include "net/socket_owner.h"
#include "topology/interfaces.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define ATTEMPT_STAGGER (50 * MILLISECOND)
/* The delay before a retry doubles this many times, from 1 ms to a quarter of a second. */
#define RETRIES 9
/* One handshake may fail for a byte that was changed on the way, so a verdict takes several. */
#define HANDSHAKE_TRIES 3
/* How long the other addresses may take to connect, once the confirmed one has refused. */
#define REFUSAL_GRACE_PERIOD (300 * MILLISECOND)

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is declared */
#define FOR_EACH_ATTEMPT(attempt, connector)                                                       \
  for (__typeof__(&(connector)->attempts[0]) attempt = (connector)->attempts;                      \
       (attempt) < (connector)->attempts + (connector)->route.count; (attempt)++)
/* NOLINTEND(bugprone-macro-parentheses) */

struct connector_route connector_route_to(const struct listen_address *listen_address,
                                          uint64_t network) {
  struct connector_route route = {.port = listen_address->port};
  if (listen_address->network == network) {
    route.addresses[route.count++] = address_loopback();
    return route;
  }
  struct address_list list = listen_address_list(listen_address);
  for (int i = 0; i < list.count; i++)
    if (!address_is_loopback(&list.items[i]))
      route.addresses[route.count++] = list.items[i];
  route.is_confirmed = listen_address->is_confirmed && route.count;
  return route;
}

static struct session session_of(const struct attempt *attempt) {
  return (struct session){attempt->watcher.socket, attempt->tls};
}

static struct session take_session(struct attempt *attempt) {
  struct session session = {watcher_take_socket(&attempt->watcher), attempt->tls};
  attempt->tls = NULL;
  return session;
}

static void close_attempt(struct attempt *attempt, enum attempt_state state) {
  struct session session = take_session(attempt);
  session_close(&session);
  attempt->state = state;
}

static bool is_connected(const struct attempt *attempt) {
  return attempt->state == ATTEMPT_HANDSHAKE || attempt->state == ATTEMPT_HELLO_SENT;
}

/* After start-up a peer is known to have this release and OpenSSL. A listener that lacks either is
 * then some other process's. */
static bool is_for_bootstrap(const struct connector *connector) {
  return connector->hello.size > 0;
}

/* ---- Failures ---- */

static void fail_all(struct connector *connector, int reason) {
  connector->reason = reason;
  FOR_EACH_ATTEMPT(attempt, connector) {
    close_attempt(attempt, ATTEMPT_FAILED);
  }
  watcher_schedule(&connector->timer, clock_now());
}

static bool ends_all_attempts(const struct connector *connector, int reason) {
  errno = reason;
  return socket_lacks_resources() || reason == ENOPKG || reason == EUSERS ||
         (reason == EPROTONOSUPPORT && is_for_bootstrap(connector)) ||
         (reason == EACCES && connector->waits_for_listener);
}

/* How often an address may answer in this way before it is given up; 0 for no limit. */
static int answers_allowed(const struct attempt *attempt, int reason) {
  switch (reason) {
  case ECONNRESET: /* the listener dropped the connection to make room */
  case EPIPE:
    return RETRIES + 1;
  case EACCES:
  case EPROTO:
    return attempt->tls ? HANDSHAKE_TRIES : 1;
  case EPERM:
    return attempt->connector->is_reconnect;
  case ECONNREFUSED:
  case EALREADY:
  case EPROTONOSUPPORT:
  case EAFNOSUPPORT:
  case ESHUTDOWN:
    return 1;
  default:
    return 0;
  }
}

/* Container bridges have the same address on every host, so a refusal from an address that this
 * host also has says nothing about the peer. */
static bool shows_no_listener(const struct attempt *attempt) {
  const struct connector *connector = attempt->connector;
  const struct address *address = &connector->route.addresses[attempt - connector->attempts];
  int reason = attempt->reason;
  return (reason == ECONNREFUSED || reason == EACCES || reason == EPROTO ||
          reason == EPROTONOSUPPORT) &&
         (connector->route.unix_name || address_is_loopback(address) ||
          interfaces_lack_address(address));
}

static void fail_attempt(struct attempt *attempt, int reason) {
  struct connector *connector = attempt->connector;
  if (reason != attempt->reason && reason != EPIPE && reason != ECONNRESET)
    attempt->answers = 0;
  attempt->reason = reason;
  if (ends_all_attempts(connector, reason)) {
    fail_all(connector, reason);
    return;
  }
  int allowed = connector->waits_for_listener ? 0 : answers_allowed(attempt, reason);
  bool retries = !allowed || ++attempt->answers < allowed;
  attempt->failures += attempt->failures < RETRIES;
  close_attempt(attempt, retries ? ATTEMPT_WAITING : ATTEMPT_FAILED);
  if (retries)
    watcher_schedule(&attempt->watcher, clock_now() + (MILLISECOND << (attempt->failures - 1)));
  if (reason == EAGAIN) /* a Unix listener is there, but its queue is full */
    connector->heard_at = clock_now();
  bool is_refused = !retries && attempt == connector->attempts && connector->route.is_confirmed &&
                    shows_no_listener(attempt);
  if (is_refused) {
    connector->refused_at = clock_now();
    watcher_schedule(&connector->timer, connector->refused_at + REFUSAL_GRACE_PERIOD);
  }

  /* The next address need not wait for its turn any longer, and after that refusal none need. */
  bool is_any_left = false;
  bool is_due = true;
  FOR_EACH_ATTEMPT(other, connector) {
    is_any_left |= other->state != ATTEMPT_FAILED;
    if (is_due && other->state == ATTEMPT_WAITING && !other->failures) {
      watcher_schedule(&other->watcher, clock_now());
      is_due = is_refused;
    }
  }
  if (!is_any_left)
    fail_all(connector, reason);
}

/* ---- The steps of an attempt ---- */

static void wait_for(struct attempt *attempt, enum attempt_state state, uint32_t events) {
  attempt->state = state;
  if (!watcher_watch(&attempt->watcher, events))
    fail_attempt(attempt, ENOMEM);
}

static void send_hello(struct attempt *attempt, bool reports_no_tls) {
  const struct connector *connector = attempt->connector;
  struct hello hello = connector->hello;
  attempt->is_report = reports_no_tls;
  if (reports_no_tls) {
    hello.flags = HELLO_REPORTS_NO_TLS;
    hello.job_tag = connector->job_tag;
  } else if (!attempt->tls) {
    hello.flags &= ~HELLO_KEEPS_TLS;
    hello.proof = key_for_same_user(&connector->key);
  }
  if (session_send_short(session_of(attempt), &hello, sizeof hello))
    wait_for(attempt, ATTEMPT_HELLO_SENT, EPOLLIN);
  else
    fail_attempt(attempt, errno);
}

/* The answer to a handshake may be a plain reply, from a listener without OpenSSL. */
static bool begins_tls(struct attempt *attempt, unsigned char first) {
  if (tls_is_handshake(first))
    return true;
  if (first == (unsigned char)HELLO_REPLY_MAGIC && is_for_bootstrap(attempt->connector))
    attempt->peer_lacks_tls = true;
  int reason = tls_is_alert(first) ? EACCES : EPROTO;
  fail_attempt(attempt, attempt->peer_lacks_tls ? ECONNRESET : reason);
  return false;
}

static void continue_handshake(struct attempt *attempt) {
  unsigned char first = 0;
  if (!attempt->has_answer && socket_peek(attempt->watcher.socket, &first)) {
    if (!begins_tls(attempt, first))
      return;
    attempt->has_answer = true;
  }
  if (attempt->has_answer && tls_handshake(attempt->tls))
    send_hello(attempt, false);
  else if (!socket_would_block())
    fail_attempt(attempt, errno == EBADMSG ? EPROTO : errno);
}

static void begin_handshake(struct attempt *attempt) {
  if (attempt->peer_lacks_tls || tls_load(&(struct error){0}))
    send_hello(attempt, true);
  else if ((attempt->tls = tls_open(attempt->watcher.socket, false, &attempt->connector->key)) &&
           tls_begin_handshake(attempt->tls))
    wait_for(attempt, ATTEMPT_HANDSHAKE, EPOLLIN);
  else
    fail_attempt(attempt, errno);
}

static void on_connected(struct attempt *attempt, bool is_local) {
  struct connector *connector = attempt->connector;
  int socket = attempt->watcher.socket;
  if (!is_local)
    host_watch_keep_alive(socket, connector->host_timeout_ms);
  errno = 0;
  enum socket_owner owner = is_local && !connector->needs_tls && !attempt->needs_tls
                                ? socket_peer_owner(socket)
                                : OWNER_OTHER_USER;
  if (owner == OWNER_SAME_USER)
    send_hello(attempt, false);
  else if (owner == OWNER_UNKNOWN && socket_lacks_resources())
    fail_attempt(attempt, errno);
  else if (!connector->needs_same_user)
    begin_handshake(attempt);
  else
    fail_attempt(attempt, owner == OWNER_CLOSED ? ECONNRESET : EUSERS);
}

static void continue_connecting(struct attempt *attempt) {
  int socket = attempt->watcher.socket;
  if (socket_connected(socket))
    on_connected(attempt, socket_path(socket).is_local);
  else if (socket_would_block())
    wait_for(attempt, ATTEMPT_CONNECTING, EPOLLOUT);
  else if (errno == ECONNREFUSED && socket_was_rejected_by_icmp(socket))
    fail_attempt(attempt, EPERM);
  else
    fail_attempt(attempt, errno == EACCES ? EPERM : errno);
}

static void start_attempt(struct attempt *attempt) {
  struct connector *connector = attempt->connector;
  const struct connector_route *route = &connector->route;
  attempt->received = attempt->segments = 0;
  attempt->has_answer = false;
  attempt->watcher.socket =
      route->unix_name
          ? socket_connect_unix(route->unix_name)
          : socket_connect_tcp(&route->addresses[attempt - connector->attempts], route->port);
  if (attempt->watcher.socket >= 0)
    continue_connecting(attempt);
  else /* Here EACCES comes from a firewall, and must not be taken for a wrong key. */
    fail_attempt(attempt, errno == EACCES ? EPERM : errno);
}

/* Returns 0 if the hello was accepted. */
static int errno_of_reply(const struct hello_reply *reply) {
  static const int reasons[] = {[HELLO_ACCEPTED] = 0,
                                [HELLO_WRONG_KEY] = EACCES,
                                [HELLO_WRONG_VERSION] = EPROTONOSUPPORT,
                                [HELLO_ID_USED] = EALREADY,
                                [HELLO_NO_TLS] = ENOPKG,
                                [HELLO_NEEDS_TLS] = ECONNRESET};
  return reply->magic == HELLO_REPLY_MAGIC && reply->status < sizeof reasons / sizeof *reasons
             ? reasons[reply->status]
             : EPROTO;
}

static void receive_reply(struct attempt *attempt) {
  struct connector *connector = attempt->connector;
  if (!session_receive_short(session_of(attempt), &attempt->reply, sizeof attempt->reply,
                             &attempt->received))
    fail_attempt(attempt, errno == EBADMSG ? ECONNRESET : errno);
  if (attempt->received < sizeof attempt->reply)
    return;
  connector->listener_version = attempt->reply.version;
  int reason = errno_of_reply(&attempt->reply);
  attempt->needs_tls |= attempt->reply.status == HELLO_NEEDS_TLS;
  /* The listener of a mere report has proved nothing. */
  if (reason || attempt->is_report) {
    fail_attempt(attempt, reason ? reason : EPROTO);
    return;
  }
  struct session session = take_session(attempt);
  socket_ignore_icmp(session.socket);
  if (!(connector->hello.flags & HELLO_KEEPS_TLS))
    session_end_tls(&session);
  connector_stop(connector);
  connector->done(connector, session);
}

static void on_attempt_ready(struct watcher *watcher) {
  struct attempt *attempt = CONTAINER_OF(watcher, struct attempt, watcher);
  if (attempt->state == ATTEMPT_WAITING)
    start_attempt(attempt);
  else if (attempt->state == ATTEMPT_CONNECTING)
    continue_connecting(attempt);
  else if (attempt->state == ATTEMPT_HANDSHAKE)
    continue_handshake(attempt);
  else
    receive_reply(attempt);
}

/* ---- Time limits ---- */

/* The kernel of a stopped process accepts connections and answers keepalives, so such a listener
 * is waited for without limit. */
static void listen_for_host(struct connector *connector, int64_t now) {
  FOR_EACH_ATTEMPT(attempt, connector) {
    struct socket_statistics statistics;
    if (!is_connected(attempt))
      continue;
    if (!socket_statistics(attempt->watcher.socket, &statistics) || !statistics.awaits_answer ||
        statistics.segments_received != attempt->segments)
      connector->heard_at = now;
    attempt->segments = statistics.segments_received;
  }
}

static void on_timer(struct watcher *timer) {
  struct connector *connector = CONTAINER_OF(timer, struct connector, timer);
  int64_t now = clock_now();
  int64_t interval = host_watch_interval(connector->host_timeout_ms);
  listen_for_host(connector, now);
  /* A process that was stopped has not tried meanwhile, so that time is not silence. */
  if (now - connector->checked_at > 2 * interval + SECOND)
    connector->heard_at = now;
  connector->checked_at = now;
  if (connector->reason) {
    connector_stop(connector);
    connector->done(connector, NO_SESSION);
  } else if (connector->refused_at <= now - REFUSAL_GRACE_PERIOD &&
             !connector_awaits_reply(connector)) {
    fail_all(connector, connector->attempts[0].reason);
  } else if (!connector->waits_for_listener &&
             now >= clock_deadline(connector->heard_at, connector->host_timeout_ms)) {
    fail_all(connector, EHOSTDOWN);
  } else {
    watcher_schedule(timer, now + interval);
  }
}

/* ---- For the caller ---- */

void connector_start(struct connector *connector, struct event_loop *loop) {
  int64_t now = clock_now();
  connector->is_active = true;
  connector->reason = 0;
  connector->heard_at = connector->checked_at = now;
  connector->refused_at = NEVER;
  watcher_init(&connector->timer, loop, on_timer);
  watcher_schedule(&connector->timer, now + host_watch_interval(connector->host_timeout_ms));
  FOR_EACH_ATTEMPT(attempt, connector) {
    *attempt = (struct attempt){.connector = connector};
    watcher_init(&attempt->watcher, loop, on_attempt_ready);
    if (attempt > connector->attempts)
      watcher_schedule(&attempt->watcher, now + (attempt - connector->attempts) * ATTEMPT_STAGGER);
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
  watcher_close(&connector->timer);
  FOR_EACH_ATTEMPT(attempt, connector) {
    close_attempt(attempt, ATTEMPT_FAILED);
  }
}

bool connector_awaits_reply(const struct connector *connector) {
  FOR_EACH_ATTEMPT(attempt, connector) {
    if (is_connected(attempt))
      return true;
  }
  return false;
}

/* An address that is not confirmed may lead to some other host. Its refusal counts only if no
 * address is silent, since the listener could be behind that one. */
bool connector_found_no_listener(const struct connector *connector) {
  if (connector->route.is_confirmed)
    return connector->refused_at != NEVER;
  FOR_EACH_ATTEMPT(attempt, connector) {
    if (connector->reason != EHOSTDOWN && shows_no_listener(attempt))
      return true;
  }
  return false;
}

void connector_send_after_hello(const struct connector *connector, const void *data, size_t bytes) {
  FOR_EACH_ATTEMPT(attempt, connector) {
    struct session session = session_of(attempt);
    if (!(connector->hello.flags & HELLO_KEEPS_TLS))
      session.tls = NULL;
    if (attempt->state == ATTEMPT_HELLO_SENT && !attempt->is_report)
      session_send_short(session, data, bytes);
  }
}

static const char *describe_outcome(const struct attempt *attempt, char *text, size_t capacity) {
  switch (attempt->reason) {
  case 0:
  case ETIMEDOUT:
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
