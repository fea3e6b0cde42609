/* The input is what a few callers send to the root of an id, over a Unix socket of this process's
 * own. It passes the greeting's parser, which links share, and then those of start-up. */
#include "bootstrap/root_server.h"
#include "fuzz/input.h"

#include <sys/socket.h>

enum { CALLERS = 4, RANKS = 3 };
enum act { SEND_BYTES, SEND_HELLO, SEND_MESSAGE, HANG_UP, ACTS };

static const struct credentials credentials = {WIRE_MAGIC, WIRE_VERSION, {"the job's token"}};

static void send_hello(int caller, struct input *input) {
  struct hello hello = {credentials, .serial = take_byte(input) + 1U, .size = RANKS};
  hello.process = take_byte(input);
  hello.rank = take_byte(input) % RANKS;
  send(caller, &hello, sizeof hello, MSG_NOSIGNAL);
}

/* The header is right, and so is the length. The payload's first bytes are the input's. */
static void send_message(int caller, struct input *input) {
  char payload[4096];
  struct message_header header = {take_byte(input) % MESSAGE_KINDS, 0};
  while (!message_header_is_valid(&header, RANKS))
    header.bytes += 4;
  INSIST(header.bytes <= sizeof payload);
  memset(payload, take_byte(input), header.bytes);
  size_t chosen = take_byte(input) % (header.bytes + 1);
  take(input, payload, chosen);
  send(caller, &header, sizeof header, MSG_NOSIGNAL);
  send(caller, payload, header.bytes, MSG_NOSIGNAL);
}

/* Returns whether it may have sent the token. */
static bool act(int caller, enum act act, struct input *input) {
  char bytes[UINT8_MAX];
  size_t length = act == SEND_BYTES ? take_byte(input) : 0;
  take(input, bytes, length);
  if (act == SEND_HELLO)
    send_hello(caller, input);
  else if (act == SEND_MESSAGE)
    send_message(caller, input);
  else if (act == HANG_UP)
    shutdown(caller, SHUT_WR);
  else
    send(caller, bytes, length, MSG_NOSIGNAL);
  return act == SEND_HELLO || memmem(bytes, length, &credentials.token, 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static struct root_server root_server;
  struct input input = {data, size};
  struct event_loop loop;
  struct error error;
  uint64_t name;
  INSIST(!random_fill(&name, sizeof name, &error) && !event_loop_open(&loop, &error));
  INSIST(
      !root_server_open(&root_server, &loop, socket_listen_unix(name), &credentials.token, &error));
  int callers[CALLERS];
  for (int i = 0; i < CALLERS; i++)
    INSIST((callers[i] = socket_connect_unix(name)) >= 0);

  for (bool may_be_proven = false; input.left;) {
    uint8_t choice = take_byte(&input);
    may_be_proven |= act(callers[choice % CALLERS], choice / CALLERS % ACTS, &input);
    while (root_server_step(&root_server, 0)) {
    }
    INSIST(may_be_proven || root_server.phase == ROOT_SERVER_VACANT);
  }
  for (int i = 0; i < CALLERS; i++)
    descriptor_close(&callers[i]);
  root_server_close(&root_server);
  event_loop_close(&loop);
  return 0;
}
