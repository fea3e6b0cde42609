/* Connects to a listener and gets a hello accepted. Used by net/handshake.c and the bootstrap; a
 * connector belongs to the lock or thread of its event loop.
 *
 * It tries all of the listener's addresses, each a little later than the one before, and keeps the
 * first connection that is accepted. So an address that is wrong or drops packets costs little
 * time. The listener may see the same hello several times, and must accept it only once. */
#ifndef ECCL_NET_CONNECTOR_H
#define ECCL_NET_CONNECTOR_H

#include "net/event_loop.h"
#include "net/hello.h"

#define ROUTE_ADDRESSES (MAX_LISTEN_ADDRESSES + 1)

/* The addresses at which this process may reach a listener. */
struct connector_route {
  uint64_t unix_name; /* 0 for TCP */
  uint16_t port;
  int count;
  struct address addresses[ROUTE_ADDRESSES];
};

/* `network` is from this process's struct host. The route has room for one more address. */
struct connector_route connector_route_to(const struct listen_address *listen_address,
                                          uint64_t network);

enum attempt_state { ATTEMPT_WAITING, ATTEMPT_CONNECTING, ATTEMPT_HELLO_SENT, ATTEMPT_FAILED };

/* The attempt to connect to one address. */
struct attempt {
  struct watcher watcher;
  struct connector *connector;
  enum attempt_state state;
  int failures;
  int reason; /* of the last failure, encoded as in struct connector */
  size_t received;
  struct hello_reply reply;
};

struct connector {
  /* The caller fills in these four. */
  struct connector_route route;
  struct hello hello;
  bool waits_for_listener; /* keep trying if the listener is not there yet */
  /* Takes over the socket, which is -1 after a failure. Never called from connector_start. */
  void (*done)(struct connector *connector, int socket);

  bool is_active;
  /* Why it failed, as an errno. EACCES stands for HELLO_WRONG_TOKEN, EPROTONOSUPPORT for
   * HELLO_WRONG_VERSION, EALREADY for HELLO_ID_USED, and EPROTO for a reply that is not ECCL's. */
  int reason;
  uint32_t listener_version;
  struct watcher failure_timer; /* defers `done` to the event loop */
  struct attempt attempts[ROUTE_ADDRESSES];
};

void connector_start(struct connector *connector, struct event_loop *loop);
/* Does not call `done`. Does nothing to a connector that is not active. */
void connector_stop(struct connector *connector);

/* Whether a hello has been sent and not yet answered. */
bool connector_awaits_reply(const struct connector *connector);
/* After a failure: whether the listener's host reported that the listener is gone. Unlike silence,
 * that proves that its process has ended. */
bool connector_found_no_listener(const struct connector *connector);
/* Sends a few bytes after each unanswered hello, for a listener that reads it only later. */
void connector_send_after_hello(const struct connector *connector, const void *data, size_t bytes);

/* Describes the outcome at each address of a TCP route, for an error message. */
const char *connector_report(const struct connector *connector, char text[SETTING_TEXT_SIZE]);

#endif
