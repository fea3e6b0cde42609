/* A listener, and the connections to it that have yet to prove its token. These strangers get a
 * few seats for a short time, and the oldest makes way for a newcomer. A peer greets as soon as it
 * has connected, so it rarely needs a seat, and its dialer comes back if it loses one. */
#ifndef ECCL_NET_LISTENER_H
#define ECCL_NET_LISTENER_H

#include "net/hello.h"
#include "net/reactor.h"

#define LOBBY_SEATS 32
#define LOBBY_TIME (3 * SECOND)

struct lobby;

struct lobby_events {
  /* Takes over a socket that has proved the token, and answers it or closes it. */
  void (*admit)(struct lobby *lobby, int socket, const struct greeting *greeting);
  /* A holder of the token was turned away for its version. May be NULL. */
  void (*other_version)(struct lobby *lobby, const struct greeting *greeting);
  /* This process cannot accept connections, for the reason in errno. */
  void (*exhausted)(struct lobby *lobby);
};

struct stranger {
  struct trigger trigger; /* without a socket while the seat is free */
  struct lobby *lobby;
  int64_t deadline;
  size_t received;
  struct greeting greeting;
};

struct lobby {
  const struct lobby_events *events; /* NULL while it is closed */
  struct secret token;
  bool needs_same_user; /* as well as the token; may be set after lobby_open */
  struct trigger door;
  bool is_full;
  struct stranger strangers[LOBBY_SEATS];
};

/* Takes over `listener`, even when it fails. */
ecclResult_t lobby_open(struct lobby *lobby, struct reactor *reactor, int listener,
                        const struct secret *token, const struct lobby_events *events,
                        struct error *error);
/* Does nothing to a lobby that is closed or all zeros. */
void lobby_close(struct lobby *lobby);
/* While it is full, callers wait in the kernel's queue. */
void lobby_set_full(struct lobby *lobby, bool is_full);

/* A failure shows when the socket is next read. */
void lobby_answer(int socket, enum reply reply);

#endif
