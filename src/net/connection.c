#include "net/connection.h"

#include "base/fork.h"
#include "base/lock.h"

#include <errno.h>
#include <sched.h>

/* Bounds the time that one busy connection keeps a thread from the others. */
#define READS_PER_EVENT 16

static struct list wanted = LIST_INITIALIZER(wanted);

AFTER_FORK_IN_CHILD() {
  list_init(&wanted);
}

/* ---- The writer and the reader ---- */

static bool is_taken(const atomic_bool *role) {
  return atomic_load_explicit(role, memory_order_acquire);
}

/* A thread gives up its role before it takes the lock again, so waiting with the lock is safe. */
static void await_free(const atomic_bool *role) {
  while (is_taken(role))
    sched_yield();
}

static void begin_role(struct connection *connection, atomic_bool *role, bool unlocks) {
  connection->users++;
  atomic_store_explicit(role, true, memory_order_relaxed);
  if (unlocks)
    library_unlock_briefly();
}

static void end_role(struct connection *connection, atomic_bool *role, bool unlocks) {
  atomic_store_explicit(role, false, memory_order_release);
  if (unlocks)
    library_lock();
  connection->users--;
}

static bool has_backlog(const struct connection *connection) {
  return !is_taken(&connection->has_writer) && byte_queue_length(&connection->backlog);
}

static void watch_flow(struct connection *connection, struct flow *flow) {
  if (connection->state != CONNECTION_OPEN)
    return;
  /* A connection to this same process is readable whenever it has a backlog. */
  bool needs_writable = has_backlog(connection) && flow == connection->last_outbound &&
                        flow->send_socket == flow->watcher.socket && !flow->cannot_write;
  uint32_t events = (flow == connection->reading ? EPOLLIN : 0) | (needs_writable ? EPOLLOUT : 0);
  if (!watcher_watch(&flow->watcher, events))
    connection_fail_with_errno(connection, "cannot watch a connection");
}

/* ---- Writing ---- */

static bool can_write(const struct connection *connection) {
  return connection->state == CONNECTION_OPEN && !is_taken(&connection->has_writer) &&
         !byte_queue_length(&connection->backlog) && !connection->has_lost_packet;
}

/* The writer's part. `flows` is how many outbound flows were in use when it began. */
static bool write_to_flow(struct connection *connection, struct packet packet, const void *payload,
                          int flows) {
  int current = connection->next_outbound;
  if (packet.kind == PACKET_FRAME && packet.bytes >= MONITORED_FRAME_BYTES &&
      !connection->path.is_local) {
    int sockets[MAX_FLOWS];
    sockets[current] = connection->outbound[current]->send_socket;
    for (int i = 0; i < flows; i++)
      sockets[i] = connection->outbound[i]->send_socket;
    connection->next_outbound =
        link_monitor_on_frame(&connection->monitor, sockets, flows, current, packet.bytes);
  }
  packet.next_flow = connection->next_outbound == current ? 0 : connection->next_outbound + 1;
  connection->last_outbound = connection->outbound[current];
  return flow_write(connection->last_outbound, &packet, payload, &connection->backlog);
}

static void write_packet(struct connection *connection, const struct packet *packet,
                         const void *payload) {
  bool unlocks = connection->releases_lock;
  int flows = connection->is_striped ? connection->outbound_count : 1;
  struct flow *flow = connection->outbound[connection->next_outbound];
  connection->packets_written++;
  begin_role(connection, &connection->has_writer, unlocks);
  int failure = write_to_flow(connection, *packet, payload, flows) ? 0 : errno;
  connection->has_lost_packet = failure;
  end_role(connection, &connection->has_writer, unlocks);
  errno = failure;
  if (failure && connection->state == CONNECTION_OPEN)
    connection_fail_with_errno(connection, "cannot send a packet");
  watch_flow(connection, flow);
}

static bool write_backlog(struct connection *connection) {
  bool unlocks = connection->releases_lock;
  struct flow *flow = connection->last_outbound;
  begin_role(connection, &connection->has_writer, unlocks);
  bool has_written = flow_flush(flow, &connection->backlog);
  end_role(connection, &connection->has_writer, unlocks);
  watch_flow(connection, flow);
  return has_written;
}

static bool write_queue(struct connection *connection) {
  bool has_written = false;
  for (struct receive_buffer *queued; can_write(connection) && (queued = connection->first_queued);
       has_written = true) {
    connection->first_queued = queued->next;
    write_packet(connection, &queued->packet, queued->payload);
    /* Any thread may be the one that writes a queued frame, and its sender may be asleep. */
    if (queued->packet.kind == PACKET_FRAME)
      process_loop_note_data();
    receive_buffer_free(queued);
  }
  return has_written;
}

/* Returns whether it has written anything. */
static bool flush(struct connection *connection) {
  bool has_written =
      connection->state == CONNECTION_OPEN && has_backlog(connection) && write_backlog(connection);
  return write_queue(connection) || has_written;
}

static void flush_deferred(struct work_item *work) {
  write_queue(CONTAINER_OF(work, struct connection, flush));
}

static void enqueue(struct connection *connection, const struct packet *packet,
                    const void *payload) {
  struct receive_buffer *queued = receive_buffer_create(packet);
  if (!queued) {
    connection_fail_with_errno(connection, "cannot queue a packet");
    return;
  }
  if (packet->bytes)
    memcpy(queued->payload, payload, packet->bytes);
  *(connection->first_queued ? &connection->last_queued->next : &connection->first_queued) = queued;
  connection->last_queued = queued;
}

/* If the connection has a writer or a backlog, the queue is written after that instead. */
static void schedule_queue(struct connection *connection) {
  if (!connection->releases_lock)
    flush(connection);
  else if (connection->first_queued && can_write(connection) && list_empty(&connection->flush.link))
    library_defer(&connection->flush);
}

static uint64_t accept_packet(struct connection *connection, const struct packet *packet,
                              const void *payload, bool may_write) {
  uint64_t position = ++connection->packets_accepted;
  if (may_write && !connection->first_queued && can_write(connection))
    write_packet(connection, packet, payload);
  else if (connection->state != CONNECTION_CLOSED)
    enqueue(connection, packet, payload);
  if (connection->first_queued)
    schedule_queue(connection);
  return position;
}

uint64_t connection_send(struct connection *connection, const struct packet *packet,
                         const void *payload) {
  return accept_packet(connection, packet, payload, !connection->releases_lock);
}

uint64_t connection_write(struct connection *connection, const struct packet *packet,
                          const void *payload) {
  write_queue(connection);
  return accept_packet(connection, packet, payload, true);
}

bool connection_has_sent(const struct connection *connection, uint64_t position) {
  return position < connection->packets_written ||
         (position == connection->packets_written &&
          (!position || (!is_taken(&connection->has_writer) && !connection->has_lost_packet &&
                         !byte_queue_length(&connection->backlog))));
}

bool connection_is_backed_up(const struct connection *connection) {
  return connection->state == CONNECTION_OPEN ? has_backlog(connection)
                                              : connection->first_queued != NULL;
}

bool connection_pass_descriptor(struct connection *connection, const struct packet *packet,
                                int descriptor) {
  assert(!connection->releases_lock);
  flush(connection);
  return can_write(connection) && flow_pass_descriptor(&connection->first_flow, packet, descriptor);
}

/* ---- Reading ---- */

/* Returns the buffer if the owner has not got it yet. The owner gets frames at their header. */
static struct receive_buffer *detach_incoming(struct connection *connection) {
  struct receive_buffer *buffer = connection->incoming;
  connection->incoming = NULL;
  buffer->is_being_received = false;
  if (buffer->packet.kind != PACKET_FRAME)
    return buffer;
  if (buffer->is_orphaned)
    receive_buffer_free(buffer);
  return NULL;
}

static void deliver_if_complete(struct connection *connection) {
  if (!connection->incoming || !receive_buffer_is_complete(connection->incoming))
    return;
  struct flow *flow = connection->reading;
  int next_flow = connection->incoming->packet.next_flow;
  struct receive_buffer *complete = detach_incoming(connection);
  if (next_flow) {
    connection->reading = connection->inbound[next_flow - 1];
    watch_flow(connection, flow);
    watch_flow(connection, connection->reading);
  }
  if (complete)
    connection->owner->arrived(connection, complete);
}

static bool is_well_formed(struct connection *connection, const struct packet *packet) {
  return connection->is_valid(connection, packet) &&
         (packet->kind != PACKET_MEMORY || connection->reading->descriptor_count) &&
         (!packet->next_flow || (packet->kind == PACKET_FRAME && packet->next_flow <= MAX_FLOWS &&
                                 connection->inbound[packet->next_flow - 1]));
}

/* Starts to receive the packet whose header has been read ahead. */
static void parse_packet(struct connection *connection) {
  struct flow *flow = connection->reading;
  struct packet packet;
  memcpy(&packet, flow->read_ahead + flow->ahead_start, sizeof packet);
  flow->ahead_start += sizeof packet;
  bool is_malformed = !is_well_formed(connection, &packet);
  if (is_malformed || packet.kind == PACKET_DISCONNECT) {
    connection_close(connection, is_malformed ? PEER_LOST : PEER_LEFT);
    return;
  }
  struct receive_buffer *buffer = receive_buffer_create(&packet);
  if (!buffer) {
    connection_fail_with_errno(connection, "cannot receive a packet");
    return;
  }
  if (packet.kind == PACKET_MEMORY)
    buffer->descriptor = flow_take_descriptor(flow);
  buffer->received = size_min(packet.bytes, flow->ahead_end - flow->ahead_start);
  memcpy(buffer->payload, flow->read_ahead + flow->ahead_start, buffer->received);
  flow->ahead_start += buffer->received;
  buffer->is_being_received = true;
  connection->incoming = buffer;
  if (packet.kind == PACKET_FRAME)
    connection->owner->arrived(connection, buffer);
  deliver_if_complete(connection);
}

static void fail_to_read(struct connection *connection, int failure) {
  errno = failure;
  if (failure == EBADMSG)
    LOG(LOG_ERROR, "data from a peer failed its authentication: it was changed on the way");
  if (failure == EMFILE)
    connection_fail_with_errno(connection, "cannot receive a peer's shared memory");
  else
    connection_close(connection, PEER_LOST);
}

/* Acts on the last read, unless another thread has. Returns whether that brought anything. */
static bool parse_result(struct connection *connection) {
  if (connection->state != CONNECTION_OPEN || is_taken(&connection->has_reader) ||
      !connection->has_result)
    return false;
  connection->has_result = false;
  struct flow_result result = connection->result;
  if (result.failure) {
    fail_to_read(connection, result.failure);
    return true;
  }
  if (connection->incoming) {
    connection->incoming->received += result.filled;
    connection->incoming->placed += connection->is_result_placed ? result.filled : 0;
    deliver_if_complete(connection);
  }
  while (connection->state == CONNECTION_OPEN && !connection->incoming &&
         connection->reading->ahead_end - connection->reading->ahead_start >= sizeof(struct packet))
    parse_packet(connection);
  return true;
}

static bool can_read(const struct connection *connection) {
  return connection->state == CONNECTION_OPEN && !is_taken(&connection->has_reader);
}

static bool read_once(struct connection *connection, bool unlocks) {
  struct receive_buffer *incoming = connection->incoming;
  struct flow *flow = connection->reading;
  bool is_placed = incoming && incoming->destination && incoming->placed == incoming->received;
  char *payload = NULL;
  if (incoming)
    payload = (is_placed ? incoming->destination : incoming->payload) + incoming->received;
  size_t missing = incoming ? incoming->packet.bytes - incoming->received : 0;

  begin_role(connection, &connection->has_reader, unlocks);
  connection->result = flow_read(flow, payload, missing);
  bool has_read = connection->has_result = connection->result.failure != EAGAIN;
  connection->is_result_placed = is_placed;
  end_role(connection, &connection->has_reader, unlocks);
  parse_result(connection);
  return has_read;
}

/* Nothing stays behind in TLS's buffers, because no event would announce it. */
static bool receive(struct connection *connection, bool unlocks) {
  bool has_read = parse_result(connection);
  if (can_read(connection) && !connection->has_result)
    has_read |= read_once(connection, unlocks);
  while (can_read(connection) && !connection->has_result && flow_has_input(connection->reading))
    has_read |= read_once(connection, unlocks);
  return has_read;
}

bool connection_receive(struct connection *connection) {
  await_free(&connection->has_reader);
  return receive(connection, false);
}

void connection_withdraw_destination(struct connection *connection, struct receive_buffer *buffer) {
  if (buffer->destination && buffer->is_being_received)
    await_free(&connection->has_reader);
  buffer->destination = NULL;
}

/* ---- Serving ---- */

static bool serve(struct connection *connection, int reads) {
  bool moved = flush(connection);
  for (int i = 0; i < reads && receive(connection, connection->releases_lock); i++)
    moved = true;
  return moved;
}

static void want_reads(struct connection *connection, int reads) {
  if (connection->state != CONNECTION_OPEN)
    return;
  if (list_empty(&connection->wanted_link)) {
    list_append(&wanted, &connection->wanted_link);
    connection->reads_wanted = 0;
  }
  if (reads > connection->reads_wanted)
    connection->reads_wanted = reads;
}

void connection_want(struct connection *connection) {
  want_reads(connection, 1);
}

/* Other threads may want connections again meanwhile, so those that are due are set aside first. */
bool connections_serve(void) {
  ASSERT_LOCKED();
  bool moved = library_run_deferred();
  if (list_empty(&wanted))
    return moved;
  struct list due;
  list_take_all(&due, &wanted);
  for (struct connection *connection;
       (connection = LIST_POP(&due, struct connection, wanted_link));)
    moved |= serve(connection, connection->reads_wanted);
  return moved;
}

/* The event loop cannot have the lock released in the middle of a dispatch. */
static void on_ready(struct watcher *watcher) {
  struct connection *connection = CONTAINER_OF(watcher, struct flow, watcher)->connection;
  if (connection->releases_lock)
    want_reads(connection, READS_PER_EVENT);
  else
    serve(connection, READS_PER_EVENT);
}

void connection_keep_lock(struct connection *connection) {
  connection->releases_lock = false;
  await_free(&connection->has_writer);
  await_free(&connection->has_reader);
  if (connection->state == CONNECTION_OPEN && connection->last_outbound)
    watch_flow(connection, connection->last_outbound);
  serve(connection, 1);
}

/* ---- Opening and closing ---- */

static void init_flow(struct flow *flow, struct connection *connection, struct event_loop *loop) {
  watcher_init(&flow->watcher, loop, on_ready);
  flow->connection = connection;
  flow->send_socket = -1;
}

static void on_silent(struct host_watch *watch, bool host_answers) {
  connection_close(CONTAINER_OF(watch, struct connection, host_watch),
                   host_answers ? PEER_LOST : PEER_HOST_LOST);
}

void connection_init(struct connection *connection, struct event_loop *loop,
                     const struct connection_owner *owner, packet_check *is_valid) {
  connection->owner = owner;
  connection->is_valid = is_valid;
  connection->state = CONNECTION_CONNECTING;
  connection->host_watch.silent = on_silent;
  init_flow(&connection->first_flow, connection, loop);
  connection->outbound[0] = connection->inbound[0] = connection->reading = &connection->first_flow;
  connection->outbound_count = 1;
  connection->flush.run = flush_deferred;
  list_init(&connection->flush.link);
  list_init(&connection->wanted_link);
}

static void start_host_watch(struct connection *connection) {
  if (connection->state != CONNECTION_OPEN || connection->path.is_local)
    return;
  struct socket_end listener = {connection->path.peer.address, connection->listen_address.port};
  const struct watcher *watcher = &connection->first_flow.watcher;
  host_watch_stop(&connection->host_watch);
  host_watch_start(&connection->host_watch, watcher->loop, watcher->socket, listener,
                   connection->host_timeout_ms);
}

void connection_watch_host(struct connection *connection, int timeout_ms) {
  if (!timeout_ms || (connection->host_timeout_ms && connection->host_timeout_ms <= timeout_ms))
    return;
  connection->host_timeout_ms = timeout_ms;
  start_host_watch(connection);
}

void connection_open(struct connection *connection, struct session session) {
  assert(connection->state == CONNECTION_CONNECTING);
  connection->state = CONNECTION_OPEN;
  connection->path = socket_path(session.socket);
  flow_open(&connection->first_flow, session);
  start_host_watch(connection);
  watch_flow(connection, &connection->first_flow);
  if (connection->state == CONNECTION_OPEN && connection->owner->opened)
    connection->owner->opened(connection);
  schedule_queue(connection);
}

static struct flow *create_flow(struct connection *connection, struct session session) {
  struct flow *flow = connection->state == CONNECTION_OPEN ? calloc(1, sizeof *flow) : NULL;
  if (!flow) {
    session_close(&session);
    return NULL;
  }
  init_flow(flow, connection, connection->first_flow.watcher.loop);
  flow->watcher.set = connection->first_flow.watcher.set;
  flow_open(flow, session);
  host_watch_keep_alive(session.socket, connection->host_timeout_ms);
  return flow;
}

bool connection_add_outbound(struct connection *connection, struct session session) {
  assert(connection->outbound_count < MAX_FLOWS);
  struct flow *flow = create_flow(connection, session);
  if (flow)
    connection->outbound[connection->outbound_count++] = flow;
  return flow != NULL;
}

bool connection_add_inbound(struct connection *connection, struct session session, int index) {
  assert(!connection->inbound[index]);
  return (connection->inbound[index] = create_flow(connection, session)) != NULL;
}

static void free_flow(struct flow **flow) {
  if (*flow)
    flow_close(*flow);
  free(*flow);
  *flow = NULL;
}

static void drop_unsent(struct connection *connection) {
  connection->has_lost_packet |= byte_queue_length(&connection->backlog) > 0;
  byte_queue_free(&connection->backlog);
  for (struct receive_buffer *queued; (queued = connection->first_queued);
       receive_buffer_free(queued))
    connection->first_queued = queued->next;
}

void connection_close(struct connection *connection, enum peer_status status) {
  if (connection->state == CONNECTION_CLOSED)
    return;
  connection->state = CONNECTION_CLOSED;
  await_free(&connection->has_writer);
  await_free(&connection->has_reader);
  list_remove(&connection->flush.link);
  list_remove(&connection->wanted_link);
  host_watch_stop(&connection->host_watch);
  flow_close(&connection->first_flow);
  for (int i = 1; i < MAX_FLOWS; i++) {
    free_flow(&connection->outbound[i]);
    free_flow(&connection->inbound[i]);
  }
  drop_unsent(connection);
  struct receive_buffer *unfinished = connection->incoming ? detach_incoming(connection) : NULL;
  if (unfinished)
    receive_buffer_free(unfinished);
  connection->owner->closed(connection, status);
}

void connection_fail(struct connection *connection, const struct error *error) {
  connection_close(connection, PEER_DROPPED);
  connection->owner->broken(connection, error);
}

void connection_fail_with_errno(struct connection *connection, const char *action) {
  struct error error;
  error_describe_system(&error, "%s", action);
  connection_fail(connection, &error);
}
