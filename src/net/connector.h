/* Gets a connection welcomed by a lobby. Each address of the route gets a short head start on the
 * next and the first welcome wins, so one that is wrong or swallows packets costs little. The lobby
 * may thus see the same greeting several times, and must welcome only one. */
#ifndef ECCL_NET_CONNECTOR_H
#define ECCL_NET_CONNECTOR_H

#include "net/event_loop.h"
#include "net/hello.h"

#define ROUTE_ADDRESSES (MAX_LISTEN_ADDRESSES + 1)

/* The ways to a listener from where this process is. */
struct connector_route {
  uint64_t unix_name; /* 0 for TCP */
  uint16_t port;
  int count;
  struct address addresses[ROUTE_ADDRESSES];
};

/* For a process in `network`. It leaves room for one more address. */
struct connector_route connector_route_to(const struct listen_address *listen_address,
                                          uint64_t network);

enum attempt_state { ATTEMPT_WAITING, ATTEMPT_CONNECTING, ATTEMPT_HELLO_SENT, ATTEMPT_FAILED };

struct attempt {
  struct watcher watcher;
  struct connector *connector;
  enum attempt_state state;
  int failures;
  int reason; /* of the last failure, as in struct dialer */
  size_t received;
  struct hello_reply reply;
};

struct connector {
  /* The caller fills in these four. */
  struct connector_route route;
  struct hello hello;
  bool waits_for_listener; /* waits for a listener that is not there yet */
  /* Takes over the socket, which is -1 after a failure. Never called from connector_start. */
  void (*done)(struct connector *connector, int socket);

  bool is_active;
  /* An errno. EACCES, EPROTONOSUPPORT and EALREADY stand for the lobby's refusals. */
  int reason;
  uint32_t listener_version;
  struct watcher failure_timer;
  struct attempt attempts[ROUTE_ADDRESSES];
};

void connector_start(struct connector *connector, struct event_loop *loop);
/* Without a call of `done`. Does nothing to a dialer that is not active. */
void connector_stop(struct connector *connector);

/* Whether a welcome could be on its way. */
bool connector_awaits_reply(const struct connector *connector);
/* After a failure: whether the listener's host answered that the listener is gone, which proves
 * more than silence does. */
bool connector_found_no_listener(const struct connector *connector);
/* Leaves a few bytes behind each greeting, for a listener that reads it after the dialer's end. */
void connector_send_after_hello(const struct connector *connector, const void *data, size_t bytes);

/* Says what became of each address of a TCP route. */
const char *connector_report(const struct connector *connector, char text[SETTING_TEXT_SIZE]);

#endif
