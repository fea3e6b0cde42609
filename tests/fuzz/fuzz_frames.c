/* The input is what a peer that knows the token sends to a rank in the middle of its calls: packets
 * on a connection, messages on a fabric, and the contents of its shared memory. The connection is a
 * socket pair, and the peer has no address. */
#include "base/lock.h"
#include "comm/open.h"
#include "core/order.h"
#include "core/task.h"
#include "fault/control.h"
#include "fault/mismatch.h"
#include "fuzz/fake_fabric.h"
#include "fuzz/input.h"
#include "memory/mapping.h"
#include "net/process.h"
#include "transport/ofi/channel.h"
#include "transport/registry.h"

#include <sys/socket.h>
#include <unistd.h>

enum { TABLE_ID = 1, PEER = 1, COUNT = 8, LONG_COUNT = 140000, MEMORY_BYTES = 1 << 16 };
enum action { SEND_BYTES, SEND_PACKET, SEND_EXPECTED_FRAME, SEND_CONTROL, SEND_MEMORY, ACTIONS };

struct job {
  ecclComm_t comm;
  struct connection *connection;
  int peers_socket;
  bool has_fabric;
};

static void open_job(struct job *job, const char *transport) {
  static uint64_t last_process;
  struct settings settings;
  struct error error;
  INSIST(!setenv("ECCL_TRANSPORT", transport, true) && !settings_read(&settings, &error));
  library_lock();
  INSIST(!comm_open(&settings, &(struct comm_options){0}, &job->comm, &error));
  struct peer_table *table = &job->comm->context->shared->table;
  table->info.table_id = TABLE_ID;
  struct peer_info infos[] = {table->info, table->info};
  infos[PEER].process = ++last_process;
  infos[PEER].listen_address = (struct listen_address){.network = ~table->info.host.network};
  INSIST(!comm_bind(job->comm, 0, 2, infos, 0, &error));

  int sockets[2];
  INSIST(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, sockets));
  job->peers_socket = sockets[1];
  job->connection = peer_table_connection_to(table, PEER);
  connection_open(job->connection, (struct session){sockets[0], NULL});
  INSIST(peer_table_connect(table, PEER) == job->connection);
  job->has_fabric = peer_table_transport(table, PEER) == &ofi_transport;
  if (job->has_fabric)
    fake_fabric_add_peer(job->connection);
  library_unlock();
}

static void send_packet(const struct job *job, struct packet packet, size_t chosen,
                        struct input *input) {
  char payload[sizeof(struct control_message)] = {0};
  take(input, payload, size_min(chosen, packet.bytes));
  if (job->has_fabric && packet.kind != PACKET_CONTROL) {
    /* Now and then the packet is incomplete, or out of order. */
    uint8_t disorder = take_byte(input);
    fake_fabric_deliver(job->connection, &packet, payload,
                        disorder % 16 == 1 ? disorder : packet.bytes,
                        disorder % 16 == 2 ? disorder / 16 : 0);
    return;
  }
  send(job->peers_socket, &packet, sizeof packet, MSG_NOSIGNAL);
  send(job->peers_socket, payload, packet.bytes, MSG_NOSIGNAL);
}

static void send_rts(const struct job *job, struct packet packet, struct input *input) {
  struct rts_payload rts = {take_byte(input) % 4,
                            .bytes = take_byte(input) * KIB + take_byte(input)};
  packet.kind = PACKET_RTS;
  packet.bytes = sizeof rts;
  fake_fabric_deliver(job->connection, &packet, &rts, sizeof rts, 0);
}

static void send_memory(const struct job *job, struct packet packet, struct input *input) {
  struct flow peers_end = {.send_socket = job->peers_socket};
  int memory = mapping_create(MEMORY_BYTES);
  for (int pieces = take_byte(input) % 4; pieces >= 0; pieces--) {
    char line[CACHE_LINE];
    off_t offset = take_byte(input) % 16 * CACHE_LINE;
    take(input, line, sizeof line);
    INSIST(pwrite(memory, line, sizeof line, offset) == sizeof line);
  }
  packet.kind = PACKET_MEMORY;
  flow_pass_descriptor(&peers_end, &packet, memory);
  close(memory);
}

static void run_action(const struct job *job, struct input *input) {
  uint8_t choice = take_byte(input);
  uint8_t length = take_byte(input);
  struct packet packet = {TABLE_ID, PEER, .channel_kind = choice / ACTIONS % CHANNEL_KINDS};
  char bytes[UINT8_MAX];
  switch (choice % ACTIONS) {
  case SEND_BYTES:
    take(input, bytes, length);
    if (job->has_fabric)
      fake_fabric_deliver_bytes(bytes, length);
    else
      send(job->peers_socket, bytes, length, MSG_NOSIGNAL);
    break;
  case SEND_PACKET:
    packet.kind = take_byte(input) % PACKET_KINDS;
    packet.bytes = length;
    take(input, &packet.header, sizeof packet.header);
    send_packet(job, packet, 0, input);
    break;
  case SEND_EXPECTED_FRAME:
    packet.bytes = length;
    packet.coding = take_byte(input) % 8 / 3;
    packet.decoded_bytes = take_byte(input);
    memcpy(&packet.header, order_call_at(job->comm->context, 1), sizeof packet.header);
    send_packet(job, packet, packet.coding ? length : 0, input);
    break;
  case SEND_CONTROL:
    packet.kind = PACKET_CONTROL;
    packet.bytes = sizeof(struct control_message);
    send_packet(job, packet, length, input);
    break;
  default:
    take(input, &packet.header, length % sizeof packet.header);
    (job->has_fabric ? send_rts : send_memory)(job, packet, input);
  }
}

/* A communicator that stays open saves starting the library's thread for each input. */
static void start_library(ecclStream_t *streams, size_t count) {
  static ecclComm_t open_comm;
  static ecclComm_t fabric_comm;
  INSIST(!setenv("ECCL_SOCKET_IFNAME", "lo", true) &&
         !setenv("ECCL_TRANSPORT", "shm,ofi,tcp", true));
  INSIST(!setenv("ECCL_OFI_PROVIDER", "tcp", true));
  INSIST(!setenv("ECCL_DEBUG_FILE", "/dev/null", false) && !ecclCommInitAll(&open_comm, 1));
  INSIST(!setenv("ECCL_TRANSPORT", "ofi", true) && !ecclCommInitAll(&fabric_comm, 1));
  library_lock();
  fake_fabric_install();
  library_unlock();
  for (size_t i = 0; i < count; i++)
    INSIST(!ecclStreamCreate(&streams[i]));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static ecclStream_t streams[4];
  static char offered[LONG_COUNT];
  static char taken[LONG_COUNT];
  if (!streams[0])
    start_library(streams, ARRAY_LENGTH(streams));
  struct input input = {data, size};
  struct job job;
  open_job(&job, transports[take_byte(&input) % TRANSPORT_COUNT]->name);
  /* AddressSanitizer guards the ends of these. */
  int sums[COUNT] = {0};
  char received[COUNT];
  INSIST(!ecclAllReduce(sums, sums, COUNT, ecclInt32, ecclSum, job.comm, streams[0]));
  INSIST(
      !ecclRecvTagged(received, COUNT, ecclInt8, ECCL_ANY_SOURCE, 0, NULL, job.comm, streams[1]));
  INSIST(!ecclSend(offered, LONG_COUNT, ecclInt8, PEER, job.comm, streams[2]));
  INSIST(!ecclRecvTagged(taken, LONG_COUNT, ecclInt8, PEER, 1, NULL, job.comm, streams[3]));

  library_lock();
  while (input.left) {
    run_action(&job, &input);
    while (connection_receive(job.connection) || tasks_advance(NULL)) {
    }
  }
  mismatch_check_unread(job.comm->context);
  connection_close(job.connection, PEER_LEFT);
  library_unlock();
  close(job.peers_socket);
  INSIST(!ecclCommAbort(job.comm));
  for (size_t i = 0; i < ARRAY_LENGTH(streams); i++)
    INSIST(ecclStreamSynchronize(streams[i]) != ecclInProgress);
  return 0;
}
