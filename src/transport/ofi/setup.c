#include "transport/ofi/setup.h"

#include "base/fork.h"
#include "transport/ofi/grants.h"
#include "transport/ofi/send.h"

#include <stdio.h>

#define PINGS_TO_CONNECT 30
#define PINGS_TO_MOVE 300
/* After so many peers in a row that gave no answer, further peers are not waited for. */
#define MAX_SILENT_PEERS 3

struct hello_payload {
  struct cookie cookie;
  char name[FABRIC_NAME_BYTES];
};

static struct list probing = LIST_INITIALIZER(probing);
static struct error general_refusal;
static int silent_peers;

AFTER_FORK_IN_CHILD() {
  list_init(&probing);
  setup_refuse_all(NULL);
}

void setup_refuse_all(const struct error *reason) {
  general_refusal = reason ? *reason : (struct error){0};
  silent_peers = 0;
}

struct ofi_peer *setup_find_peer(struct connection *connection) {
  if (connection->ofi)
    return connection->ofi;
  struct ofi_peer *peer = ofi_peer_create(connection);
  if (!peer)
    return NULL;
  struct error error = general_refusal;
  if (!error.result && !fabric.info)
    error_describe(&error, ecclSystemError, "libfabric is not open");
  if (error.result || grants_add_peer(peer, &error)) {
    ofi_peer_fail(peer, &error);
    return peer;
  }
  list_append(&probing, &peer->probing_link);
  struct hello_payload hello = {.cookie = peer->local_cookie};
  memcpy(hello.name, fabric.name, sizeof hello.name);
  ofi_peer_tell(peer, SETUP_HELLO, &hello, sizeof hello);
  return peer;
}

static void on_hello(struct ofi_peer *peer, const struct receive_buffer *buffer) {
  struct hello_payload hello;
  if (peer->has_hello || buffer->packet.bytes != sizeof hello) {
    connection_close(peer->connection, PEER_LOST);
    return;
  }
  memcpy(&hello, buffer->payload, sizeof hello);
  peer->remote_cookie = hello.cookie;
  /* Some providers' addresses are text, so the last byte stays zero. */
  memcpy(peer->name, hello.name, sizeof hello.name - 1);
  peer->has_hello = true;
}

static void on_refusal(struct ofi_peer *peer, const struct receive_buffer *buffer) {
  peer->remote_decision = DECISION_TCP;
  if (peer->own_decision != DECISION_TCP)
    error_describe(&peer->refusal, ecclSystemError, "%.*s", (int)buffer->packet.bytes,
                   buffer->payload);
  ofi_peer_fail(peer, &peer->refusal);
}

void setup_receive(struct connection *connection, const struct receive_buffer *buffer) {
  struct ofi_peer *peer = setup_find_peer(connection);
  uint64_t kind = buffer->packet.header.words[0];
  if (!peer)
    return;
  if (kind == SETUP_HELLO)
    on_hello(peer, buffer);
  else if (kind == SETUP_ACCEPT && !peer->remote_decision)
    peer->remote_decision = DECISION_FABRIC;
  else if (kind == SETUP_REFUSE && !peer->remote_decision)
    on_refusal(peer, buffer);
  else if (kind == SETUP_PING)
    ofi_peer_tell(peer, SETUP_PONG, NULL, 0);
  else if (kind == SETUP_PONG)
    peer->awaits_pong = false;
  fabric.has_progressed = true;
}

/* ---- Probing ---- */

static void send_probe(struct ofi_peer *peer) {
  struct packet probe = {.kind = PACKET_OFI_PROBE, .bytes = SHORT_PAYLOAD_BYTES + 1};
  struct outgoing *message = ofi_send_reserve(peer, probe.bytes);
  if (!message)
    return;
  memset(message_payload_in(&message->buffer), 0, probe.bytes);
  peer->has_sent_probe = true;
  ofi_send_commit(message, &probe, NULL, 0);
}

static void accept_fabric(struct ofi_peer *peer) {
  peer->own_decision = DECISION_FABRIC;
  fabric.has_progressed = true;
  ofi_peer_tell(peer, SETUP_ACCEPT, NULL, 0);
  /* Many connections at once take long, so each success gives the others their full time again. */
  silent_peers = 0;
  LIST_FOR_EACH(struct ofi_peer, other, &probing, probing_link) {
    other->has_moved = true;
  }
}

void setup_advance(void) {
  LIST_FOR_EACH(struct ofi_peer, peer, &probing, probing_link) {
    if (peer->own_decision || ofi_peer_is_closed(peer))
      list_remove(&peer->probing_link);
    else if (!peer->has_sent_probe)
      send_probe(peer);
    else if (peer->has_probe && !peer->unfinished)
      accept_fabric(peer);
  }
}

/* ---- Giving up ---- */

static void give_up(struct ofi_peer *peer) {
  char limit[96] = "";
  if (mr_limits.locked_bytes)
    (void)snprintf(limit, sizeof limit, ", and raise the limit on locked memory (ulimit -l is %zu)",
                   mr_limits.locked_bytes / KIB);
  struct error error;
  error_describe(&error, ecclSystemError,
                 "nothing passed through libfabric's %s on %s for %d s; check that the network "
                 "routes RDMA (RoCE is UDP port 4791)%s",
                 fabric.info->fabric_attr->prov_name, fabric.info->domain_attr->name,
                 (int)(peer->silent_pings * SETUP_TICK / SECOND), limit);
  if (!peer->own_decision && ++silent_peers == MAX_SILENT_PEERS)
    general_refusal = error;
  ofi_peer_fail(peer, &error);
}

bool setup_tick(struct ofi_peer *peer) {
  bool is_waiting = ofi_peer_is_usable(peer) &&
                    (!peer->own_decision || peer->unfinished || !list_empty(&peer->out_of_order));
  if (!is_waiting || peer->has_moved) {
    peer->silent_pings = 0;
  } else if (peer->awaits_pong) {
    /* The peer is stopped or far away. */
  } else if (peer->silent_pings == (peer->own_decision ? PINGS_TO_MOVE : PINGS_TO_CONNECT)) {
    give_up(peer);
  } else {
    peer->silent_pings++;
    peer->awaits_pong = true;
    ofi_peer_tell(peer, SETUP_PING, NULL, 0);
  }
  peer->has_moved = false;
  return is_waiting;
}
