/* Connects to a listener, authenticates it and gets a hello accepted; see net/hello.h. Used by net/
 * and the bootstrap; a connector belongs to the lock or thread of its event loop.
 *
 * It tries all of the listener's addresses, each a little later than the one before, and keeps the
 * first connection that is accepted. So an address that is wrong or drops packets costs little
 * time. The listener may see the same hello several times, and must accept it only once.
 *
 * An address is given up only when some host answers from it. Silence may be an outage, so it is
 * tried again until the host's timeout. */
#ifndef ECCL_NET_CONNECTOR_H
#define ECCL_NET_CONNECTOR_H

#include "net/event_loop.h"
#include "net/hello.h"
#include "net/session.h"

#define ROUTE_ADDRESSES (MAX_LISTEN_ADDRESSES + 1)

/* The addresses at which this process may reach a listener. */
struct connector_route {
  uint64_t unix_name; /* 0 for TCP */
  uint16_t port;
  bool is_confirmed; /* the first address is known to lead to the listener's host */
  int count;
  struct address addresses[ROUTE_ADDRESSES];
};

/* `network` is from this process's struct host. The route has room for one more address. */
struct connector_route connector_route_to(const struct listen_address *listen_address,
                                          uint64_t network);

enum attempt_state {
  ATTEMPT_WAITING,
  ATTEMPT_CONNECTING,
  ATTEMPT_HANDSHAKE,
  ATTEMPT_HELLO_SENT,
  ATTEMPT_FAILED
};

/* The attempt to connect to one address. */
struct attempt {
  struct watcher watcher;
  struct connector *connector;
  enum attempt_state state;
  struct tls *tls;
  bool is_report;        /* its hello has HELLO_REPORTS_NO_TLS */
  bool has_answer;       /* the listener has begun its side of the handshake */
  bool needs_tls;        /* the address looks local, but leads to another host */
  bool peer_lacks_tls;   /* so the next hello only reports that */
  uint32_t segments;     /* that the socket had received at the last check */
  int failures, answers; /* the second counts the failures that were not silence */
  int reason;            /* of the last failure, encoded as in struct connector */
  size_t received;
  struct hello_reply reply;
};

struct connector {
  /* The caller fills in these. */
  struct connector_route route;
  struct key key;
  struct hello hello;      /* without the proof */
  uint64_t job_tag;        /* see struct listener */
  bool needs_tls;          /* even within a host */
  bool needs_same_user;    /* as well as the key */
  bool waits_for_listener; /* keep trying if the listener is not there yet */
  bool is_reconnect;       /* a firewall's rejection is then final, and not waited out */
  int host_timeout_ms;     /* 0 for none */
  /* Takes over the session, which is NO_SESSION after a failure. Never called from
   * connector_start. */
  void (*done)(struct connector *connector, struct session session);

  bool is_active;
  /* Why it failed, as an errno. These stand for:
   *   EACCES           a listener with another key
   *   EALREADY         HELLO_ID_USED
   *   EHOSTDOWN        silence for the host's timeout
   *   ENOPKG           HELLO_NO_TLS
   *   EPROTO           a reply that is not ECCL's
   *   EPROTONOSUPPORT  HELLO_WRONG_VERSION
   *   EUSERS           another user's listener, with `needs_same_user` */
  int reason;
  uint32_t listener_version;
  int64_t heard_at;   /* when the host last showed that it is there; at first, the start */
  int64_t refused_at; /* by the confirmed address; or NEVER */
  int64_t checked_at;
  struct watcher
      timer; /* checks the time limits, and defers a failure's `done` to the event loop */
  struct attempt attempts[ROUTE_ADDRESSES];
};

void connector_start(struct connector *connector, struct event_loop *loop);
/* Does not call `done`. Does nothing to a connector that is not active. */
void connector_stop(struct connector *connector);

/* Whether some attempt has connected, and waits for the listener. */
bool connector_awaits_reply(const struct connector *connector);
/* After a failure: whether the listener's host reported that the listener is gone. Unlike silence,
 * that proves that its process has ended. */
bool connector_found_no_listener(const struct connector *connector);
/* Sends a few bytes after each unanswered hello, for a listener that reads it only later. */
void connector_send_after_hello(const struct connector *connector, const void *data, size_t bytes);

/* Describes the outcome at each address of a TCP route, for an error message. */
const char *connector_report(const struct connector *connector, char text[SETTING_TEXT_SIZE]);

#endif
