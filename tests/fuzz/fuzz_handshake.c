/* The input is what a few clients send to the root of an id, over a Unix socket of this process's
 * own. It reaches the listener and the packet parser, which all connections share, and then the
 * bootstrap's messages. */
#include "bootstrap/root_server.h"
#include "fuzz/input.h"
#include "net/socket.h"

#include <sys/socket.h>

enum { CLIENTS = 4, RANKS = 3 };
enum action { SEND_BYTES, SEND_HELLO, SEND_MESSAGE, SHUT_DOWN, ACTIONS };

static const struct unique_id id = {WIRE_MAGIC, WIRE_VERSION, .secret = {"the job's key"}};
static const struct settings settings;

static void send_hello(int client, struct input *input) {
  struct hello hello = {WIRE_MAGIC, WIRE_VERSION,
                        .proof = key_for_same_user(&(struct key){.secret = id.secret}),
                        .serial = take_byte(input) + 1U, .size = RANKS};
  hello.process = take_byte(input);
  hello.rank = take_byte(input) % RANKS;
  send(client, &hello, sizeof hello, MSG_NOSIGNAL);
}

/* The header is valid. The first bytes of the payload come from the input. */
static void send_message(int client, struct input *input) {
  char payload[4096];
  enum message_kind kind = take_byte(input) % MESSAGE_KINDS;
  struct packet packet = {
      .kind = PACKET_BOOTSTRAP, .header = {{kind}}, .bytes = (uint32_t)message_bytes(kind, RANKS)};
  INSIST(packet.bytes <= sizeof payload);
  memset(payload, take_byte(input), packet.bytes);
  size_t chosen = take_byte(input) % (packet.bytes + 1);
  take(input, payload, chosen);
  send(client, &packet, sizeof packet, MSG_NOSIGNAL);
  send(client, payload, packet.bytes, MSG_NOSIGNAL);
}

/* Returns whether it may have sent the token. */
static bool perform(int client, enum action action, struct input *input) {
  char bytes[UINT8_MAX];
  size_t length = action == SEND_BYTES ? take_byte(input) : 0;
  take(input, bytes, length);
  if (action == SEND_HELLO)
    send_hello(client, input);
  else if (action == SEND_MESSAGE)
    send_message(client, input);
  else if (action == SHUT_DOWN)
    shutdown(client, SHUT_WR);
  else
    send(client, bytes, length, MSG_NOSIGNAL);
  return action == SEND_HELLO || memmem(bytes, length, &id.secret, 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static struct root_server server;
  struct input input = {data, size};
  struct error error;
  uint64_t name;
  INSIST(!random_fill(&name, sizeof name, &error));
  INSIST(!root_server_open(&server, socket_listen_unix(name), -1, &id, &settings, &error));
  int clients[CLIENTS];
  for (int i = 0; i < CLIENTS; i++)
    INSIST((clients[i] = socket_connect_unix(name)) >= 0);

  for (bool may_be_authentic = false; input.left;) {
    uint8_t choice = take_byte(&input);
    may_be_authentic |= perform(clients[choice % CLIENTS], choice / CLIENTS % ACTIONS, &input);
    while (root_server_step(&server, 0)) {
    }
    INSIST(may_be_authentic || server.phase == ROOT_UNUSED);
  }
  for (int i = 0; i < CLIENTS; i++)
    descriptor_close(&clients[i]);
  root_server_close(&server);
  return 0;
}
