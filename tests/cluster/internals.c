#include "cluster/internals.h"

#include "bootstrap/bootstrap.h"
#include "bootstrap/id.h"
#include "bootstrap/protocol.h"
#include "net/connector.h"
#include "net/listener.h"
#include "net/packet.h"
#include "net/socket.h"
#include "support/check.h"

#include <errno.h>

static ecclUniqueId pack(struct unique_id content) {
  ecclUniqueId id;
  memcpy(&id, &content, sizeof id);
  return id;
}

ecclUniqueId id_of_next_release(ecclUniqueId id) {
  struct unique_id content = id_unpack(&id);
  content.version++;
  return pack(content);
}

ecclUniqueId id_with_other_token(ecclUniqueId id) {
  struct unique_id content = id_unpack(&id);
  content.secret.bytes[0] ^= 1;
  return pack(content);
}

ecclUniqueId id_without_user_check(ecclUniqueId id) {
  struct unique_id content = id_unpack(&id);
  content.needs_same_user = false;
  return pack(content);
}

struct secret secret_of(ecclUniqueId id) {
  return id_unpack(&id).secret;
}

void forge_acceptance(int socket) {
  listener_reply((struct session){socket, NULL}, HELLO_ACCEPTED);
}

size_t forge_hello(void *buffer) {
  struct hello hello = {WIRE_MAGIC, WIRE_VERSION, 0, .proof = {"not the token"}, 1, 1, 0, 1};
  memcpy(buffer, &hello, sizeof hello);
  return sizeof hello;
}

static const struct packet *packet_after_hello;

static void close_socket(struct connector *connector, struct session session) {
  (void)connector;
  if (packet_after_hello)
    CHECK(session_send_short(session, packet_after_hello, sizeof *packet_after_hello));
  session_close(&session);
}

/* Returns the connector's reason, which is 0 if its hello was accepted. */
static int run_connector(struct connector connector, struct event_loop *loop) {
  connector.done = close_socket;
  connector_start(&connector, loop);
  while (connector.is_active)
    event_loop_step(loop, NEVER);
  return connector.reason;
}

static int send_hello(ecclUniqueId id, int rank, int ranks) {
  struct unique_id content = id_unpack(&id);
  struct event_loop loop;
  struct error error;
  SUCCEEDS(event_loop_open(&loop, &error));
  int reason = run_connector(
      (struct connector){.route = connector_route_to(&content.root, content.root.network),
                         .key = key_make(content.secret, ""),
                         .hello = {WIRE_MAGIC, content.version, .process = 1, 1, rank, ranks},
                         .waits_for_listener = true},
      &loop);
  event_loop_close(&loop);
  return reason;
}

bool send_hello_of_next_release(ecclUniqueId id, int rank, int ranks) {
  return send_hello(id_of_next_release(id), rank, ranks) == EPROTONOSUPPORT;
}

void send_malformed_message(ecclUniqueId id, int rank, int ranks, enum malformed_message which) {
  /* But for its kind, each of the first two is a valid MESSAGE_FAILURE. */
  static const struct packet packets[MALFORMED_MESSAGES] = {
      [A_FRAME] = {.kind = PACKET_FRAME,
                   .header = {{MESSAGE_FAILURE}},
                   .bytes = sizeof(struct error)},
      [A_DISCONNECT] = {.kind = PACKET_DISCONNECT,
                        .header = {{MESSAGE_FAILURE}},
                        .bytes = sizeof(struct error)},
      [AN_UNKNOWN_MESSAGE] = {.kind = PACKET_BOOTSTRAP, .header = {{MESSAGE_KINDS}}},
      [A_HUGE_MESSAGE] = {.kind = PACKET_BOOTSTRAP,
                          .header = {{MESSAGE_JOIN}},
                          .bytes = UINT32_MAX},
  };
  packet_after_hello = &packets[which];
  CHECK_EQUAL(send_hello(id, rank, ranks), 0);
  packet_after_hello = NULL;
}

static int evictions_left;

static void evict_or_accept(struct listener *listener, struct session session,
                            const struct hello *hello) {
  (void)listener;
  (void)hello;
  if (evictions_left-- <= 0)
    listener_reply(session, HELLO_ACCEPTED);
  session_close(&session);
}

bool connects_despite_evictions(int evictions) {
  static const struct listener_events events = {.accepted = evict_or_accept};
  struct connector connector = {.route = {.count = 1, .addresses = {address_loopback()}},
                                .key.secret = {"a key"},
                                .hello = {.magic = WIRE_MAGIC, .version = WIRE_VERSION}};
  struct event_loop loop;
  struct listener listener;
  struct error error;
  int listen_socket;
  evictions_left = evictions;
  SUCCEEDS(event_loop_open(&loop, &error));
  SUCCEEDS(socket_listen_tcp(true, (struct port_range){0}, &listen_socket, &connector.route.port,
                             &error));
  SUCCEEDS(listener_open(&listener, &loop, listen_socket, &connector.key, &events, &error));
  int reason = run_connector(connector, &loop);
  listener_close(&listener);
  event_loop_close(&loop);
  return reason == 0 && evictions_left < 0;
}

int dispatches_until_accepted(int silent_connections) {
  static const struct listener_events events = {.accepted = evict_or_accept};
  struct key key = {.secret = {"a key"}};
  struct hello hello = {WIRE_MAGIC, WIRE_VERSION, .proof = key_for_same_user(&key)};
  struct event_loop loop;
  struct listener listener;
  struct error error;
  uint64_t name;
  evictions_left = 0;
  SUCCEEDS(random_fill(&name, sizeof name, &error));
  SUCCEEDS(event_loop_open(&loop, &error));
  SUCCEEDS(listener_open(&listener, &loop, socket_listen_unix(name), &key, &events, &error));
  for (int i = 0; i < silent_connections; i++)
    CHECK(socket_connect_unix(name) >= 0);
  CHECK(socket_send_short(socket_connect_unix(name), &hello, sizeof hello));
  int dispatches = 0;
  for (; !evictions_left; dispatches++)
    event_loop_step(&loop, NEVER);
  listener_close(&listener);
  event_loop_close(&loop);
  return dispatches;
}

struct prepare_args {
  const char *(*prepare)(void);
  int ranks;
};

static ecclResult_t check_infos(void *argument, const struct peer_info *infos,
                                struct error *error) {
  const struct prepare_args *args = argument;
  for (int rank = 0; rank < args->ranks; rank++)
    CHECK_EQUAL(infos[rank].process, rank);
  const char *failure = args->prepare ? args->prepare() : NULL;
  return failure ? error_set(error, ecclSystemError, "%s", failure) : ecclSuccess;
}

ecclResult_t join_without_comm(ecclUniqueId id, int rank, int ranks, int timeout_ms,
                               const char *(*prepare)(void), const char **text) {
  static struct error error;
  struct settings settings;
  struct peer_info info = {.table_id = (uint64_t)rank + 1, .process = (uint64_t)rank};
  SUCCEEDS(settings_read(&settings, &error));
  host_describe(&settings, &info.host);
  struct bootstrap_args args = {.id = &id,
                                .settings = &settings,
                                .rank = rank,
                                .size = ranks,
                                .timeout_ms = timeout_ms,
                                .own_info = &info,
                                .prepare = check_infos,
                                .argument = &(struct prepare_args){prepare, ranks}};
  *text = error.text;
  return bootstrap_join(&args, &error);
}

int hello_timeout_ms(void) {
  return (int)(LISTENER_HELLO_TIMEOUT / MILLISECOND);
}
