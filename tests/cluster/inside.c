#include "cluster/inside.h"

#include "bootstrap/id.h"
#include "bootstrap/rendezvous.h"
#include "net/connector.h"
#include "net/listener.h"
#include "support/check.h"

#include <errno.h>

static struct unique_id unpack(ecclUniqueId id) {
  struct unique_id content;
  memcpy(&content, &id, sizeof content);
  return content;
}

static ecclUniqueId pack(struct unique_id content) {
  ecclUniqueId id;
  memcpy(&id, &content, sizeof id);
  return id;
}

ecclUniqueId id_of_next_release(ecclUniqueId id) {
  struct unique_id content = unpack(id);
  content.credentials.version++;
  return pack(content);
}

ecclUniqueId id_with_other_token(ecclUniqueId id) {
  struct unique_id content = unpack(id);
  content.credentials.token.bytes[sizeof content.credentials.token - 1] ^= 1;
  return pack(content);
}

ecclUniqueId id_without_user_check(ecclUniqueId id) {
  struct unique_id content = unpack(id);
  content.needs_same_user = false;
  return pack(content);
}

size_t forge_greeting(void *buffer) {
  struct greeting greeting = {{WIRE_MAGIC, WIRE_VERSION, {"not the token"}}, 1, 1, 0, 1};
  memcpy(buffer, &greeting, sizeof greeting);
  return sizeof greeting;
}

static void hang_up(struct dialer *dialer, int socket) {
  (void)dialer;
  descriptor_close(&socket);
}

/* Returns the dialer's reason: 0 for a welcome. */
static int dial(struct dialer dialer, struct reactor *reactor) {
  dialer.done = hang_up;
  dialer_start(&dialer, reactor);
  while (dialer.is_active)
    reactor_step(reactor, NEVER);
  return dialer.reason;
}

bool greet_as_next_release(ecclUniqueId id, int rank, int ranks) {
  struct unique_id content = unpack(id_of_next_release(id));
  struct reactor reactor;
  struct error error;
  SUCCEEDS(reactor_open(&reactor, &error));
  int reason = dial((struct dialer){.route = route_to(&content.root, content.root.network),
                                    .greeting = {content.credentials, 1, 1, rank, ranks},
                                    .persists = true},
                    &reactor);
  reactor_close(&reactor);
  return reason == EPROTONOSUPPORT;
}

static int evictions_left;

static void evict_or_welcome(struct lobby *lobby, int socket, const struct greeting *greeting) {
  (void)lobby;
  (void)greeting;
  if (evictions_left-- <= 0)
    lobby_answer(socket, REPLY_WELCOME);
  descriptor_close(&socket);
}

bool outlasts_evictions(int evictions) {
  static const struct lobby_events events = {.admit = evict_or_welcome};
  struct dialer dialer = {.route = {.count = 1, .addresses = {address_loopback()}},
                          .greeting.credentials = {WIRE_MAGIC, WIRE_VERSION, {"a token"}}};
  struct reactor reactor;
  struct lobby lobby;
  struct error error;
  int listener;
  evictions_left = evictions;
  SUCCEEDS(reactor_open(&reactor, &error));
  SUCCEEDS(socket_listen_tcp(true, (struct port_range){0}, &listener, &dialer.route.port, &error));
  SUCCEEDS(
      lobby_open(&lobby, &reactor, listener, &dialer.greeting.credentials.token, &events, &error));
  int reason = dial(dialer, &reactor);
  lobby_close(&lobby);
  reactor_close(&reactor);
  return reason == 0 && evictions_left < 0;
}

struct bare_rank {
  const char *(*prepare)(void);
  int ranks;
};

static ecclResult_t check_cards(void *argument, const struct card *cards, struct error *error) {
  const struct bare_rank *bare = argument;
  for (int rank = 0; rank < bare->ranks; rank++)
    CHECK_EQUAL(cards[rank].node, rank);
  const char *failure = bare->prepare ? bare->prepare() : NULL;
  return failure ? error_set(error, ecclSystemError, "%s", failure) : ecclSuccess;
}

ecclResult_t join_bare(ecclUniqueId id, int rank, int ranks, int timeout_ms,
                       const char *(*prepare)(void), const char **text) {
  static struct error error;
  struct settings settings;
  struct card card = {.mailbox = (uint64_t)rank + 1, .node = (uint64_t)rank};
  SUCCEEDS(settings_read(&settings, &error));
  host_describe(&settings, &card.host);
  struct rendezvous rendezvous = {.id = &id,
                                  .rank = rank,
                                  .size = ranks,
                                  .timeout_ms = timeout_ms,
                                  .own_card = &card,
                                  .prepare = check_cards,
                                  .argument = &(struct bare_rank){prepare, ranks}};
  *text = error.text;
  return rendezvous_join(&rendezvous, &error);
}

int seat_milliseconds(void) {
  return (int)(LOBBY_TIME / MILLISECOND);
}
