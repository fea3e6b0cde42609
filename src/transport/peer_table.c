#include "transport/peer_table.h"

#include "base/clock.h"
#include "base/lock.h"
#include "net/process.h"
#include "transport/liveness.h"
#include "transport/registration.h"

#include <stdlib.h>

/* A notice's label, so that a process that no longer has the mailbox can say so. */
enum { REPLY_MAILBOX, REPLY_SOURCE };

/* What is left of a closed mailbox that has a successor, for peers that ask later. */
struct tombstone {
  struct list link;
  uint64_t mailbox, successor;
};

struct held_notice {
  struct list link;
  int peer;
  size_t bytes;
  char data[];
};

static struct list mailboxes = LIST_INITIALIZER(mailboxes);
static struct list tombstones = LIST_INITIALIZER(tombstones);
/* The listener then stays open to other hosts, whose ranks would take a refusal for a death. */
static bool has_spanned_hosts;
static bool is_exiting, exits_with_failure;

static void forget_in_child(void) {
  list_init(&mailboxes);
  list_init(&tombstones);
  has_spanned_hosts = false;
}

__attribute__((constructor)) static void prepare_for_forks(void) {
  pthread_atfork(NULL, NULL, forget_in_child);
}

const struct transport *mailbox_transport(const struct mailbox *mailbox, int peer) {
  return transport_between(&mailbox->choice, &mailbox->card, &mailbox->cards[peer]);
}

uint64_t mailbox_host_of(const struct mailbox *mailbox, int rank) {
  const struct card *card = &mailbox->cards[rank];
  const struct transport *local = transport_between(&mailbox->choice, card, card);
  return local && !local->is_network ? card->host.memory : card->mailbox;
}

double mailbox_crowding(const struct mailbox *mailbox, int rank) {
  struct census census = {0};
  for (int other = 0; other < mailbox->size; other++)
    if (mailbox->cards[other].host.machine == mailbox->cards[rank].host.machine)
      census_add(&census, &mailbox->cards[other].host);
  return census_crowding(&census);
}

static bool leads_to(const struct link *link, const struct mailbox *mailbox, int peer) {
  return mailbox->cards[peer].node == link->node &&
         mailbox_transport(mailbox, peer)->link_kind == link->kind;
}

static struct link *existing_link(const struct mailbox *mailbox, int peer) {
  return node_find_link(mailbox->cards[peer].node, mailbox_transport(mailbox, peer)->link_kind);
}

static void break_for_memory(struct mailbox *mailbox) {
  struct error error;
  error_describe_system(&error, "cannot keep track of a peer");
  mailbox->events->broken(mailbox, &error);
}

struct link *mailbox_link_to(struct mailbox *mailbox, int peer) {
  struct link *link = node_link(&mailbox->cards[peer], mailbox_transport(mailbox, peer)->link_kind);
  if (!link)
    break_for_memory(mailbox);
  return link;
}

/* ---- What the links report ---- */

static uint64_t successor_of(uint64_t closed_mailbox) {
  LIST_FOR_EACH(struct tombstone, tombstone, &tombstones, link) {
    if (tombstone->mailbox == closed_mailbox)
      return tombstone->successor;
  }
  return 0;
}

static struct mailbox *find_mailbox(uint64_t id) {
  LIST_FOR_EACH(struct mailbox, mailbox, &mailboxes, link) {
    if (mailbox->card.mailbox == id)
      return mailbox;
  }
  return NULL;
}

static void on_arrival(struct link *link, struct delivery *delivery) {
  const struct packet *packet = &delivery->packet;
  if (packet->kind == PACKET_FABRIC) {
    for (int i = 0; i < TRANSPORT_COUNT; i++)
      if (transports[i]->greeted)
        transports[i]->greeted(link, delivery);
    delivery_free(delivery);
    return;
  }
  struct mailbox *mailbox = find_mailbox(packet->mailbox);
  int source = packet->source;
  struct channel *channel = NULL;
  if (!mailbox && packet->kind == PACKET_NOTICE) {
    struct packet left = {.kind = PACKET_LEFT,
                          .mailbox = packet->label.words[REPLY_MAILBOX],
                          .source = (int32_t)packet->label.words[REPLY_SOURCE],
                          .label = {{successor_of(packet->mailbox)}}};
    link_post(link, &left, NULL);
  } else if (!mailbox || source < 0 || source >= mailbox->size ||
             !leads_to(link, mailbox, source)) {
    /* Left over from a communicator that is gone. */
  } else if (packet->kind == PACKET_NOTICE) {
    mailbox->events->notice(mailbox, source, delivery->payload, packet->bytes);
  } else if (packet->kind == PACKET_LEFT) {
    liveness_peer_left(mailbox, source, packet->label.words[0]);
  } else {
    channel = mailbox_channel(mailbox, source, (enum lane)packet->lane);
  }
  if (!channel) {
    delivery_free(delivery);
    return;
  }
  if (channel->lane == LANE_MESSAGE)
    mailbox->events->messaged(mailbox, source, packet->kind == PACKET_WAKE);
  channel->transport->deliver(channel, delivery);
}

static void on_open(struct link *link) {
  LIST_FOR_EACH(struct mailbox, mailbox, &mailboxes, link) {
    for (int peer = 0; peer < mailbox->size; peer++)
      if (mailbox->peers[peer].absence && leads_to(link, mailbox, peer))
        liveness_link_opened(mailbox, peer);
  }
}

static void on_close(struct link *link, enum absence absence) {
  /* A peer answers this process's goodbye by closing the connection. */
  if (is_exiting && absence == ABSENCE_LOST)
    absence = ABSENCE_LEFT;
  LIST_FOR_EACH(struct mailbox, mailbox, &mailboxes, link) {
    for (int peer = 0; peer < mailbox->size; peer++)
      if (leads_to(link, mailbox, peer))
        liveness_link_closed(mailbox, peer, link, absence);
  }
}

static void on_break(const struct link *link, const struct error *error) {
  LIST_FOR_EACH(struct mailbox, mailbox, &mailboxes, link) {
    int peer = 0;
    while (link && peer < mailbox->size && !leads_to(link, mailbox, peer))
      peer++;
    if (peer < mailbox->size)
      mailbox->events->broken(mailbox, error);
  }
}

static const struct link_owner link_owner = {on_open, on_arrival, on_close, on_break};

/* ---- A mailbox's life ---- */

/* The peers read the fabric's last frames before they answer the goodbye. */
static void leave_peers(void) {
  node_say_goodbye();
  for (int i = 0; i < TRANSPORT_COUNT; i++)
    if (transports[i]->shut_down)
      transports[i]->shut_down();
  node_close();
  for (struct tombstone *first; (first = LIST_POP(&tombstones, struct tombstone, link));)
    free(first);
  has_spanned_hosts = false;
}

static ecclResult_t confine_if_on_one_host(struct error *error) {
  LIST_FOR_EACH(struct mailbox, mailbox, &mailboxes, link) {
    if (mailbox->may_span_hosts)
      return ecclSuccess;
  }
  return has_spanned_hosts ? ecclSuccess : node_confine_to_host(error);
}

static ecclResult_t advertise(struct mailbox *mailbox, const struct settings *settings,
                              struct error *error) {
  for (int i = 0; i < mailbox->choice.count; i++) {
    const struct transport *transport = transports[mailbox->choice.indices[i]];
    TRY(node_advertise(transport->link_kind, mailbox->may_span_hosts, settings, &mailbox->card,
                       error));
    if (transport->advertise)
      TRY(transport->advertise(settings, &mailbox->choice, &mailbox->card, error));
  }
  TRY(random_fill(&mailbox->card.mailbox, sizeof mailbox->card.mailbox, error));
  mailbox->card.mailbox |= 1; /* 0 means no mailbox */
  list_append(&mailboxes, &mailbox->link);
  return ecclSuccess;
}

static void note_exit_status(int status, void *unused) {
  (void)unused;
  exits_with_failure = status != 0;
}

/* Not from a constructor: a handler that is registered before main runs after the destructors. */
static void watch_exit_status(void) {
  static bool is_watching;
  is_watching = is_watching || on_exit(note_exit_status, NULL) == 0;
}

ecclResult_t mailbox_open(struct mailbox *mailbox, const struct mailbox_events *events,
                          const struct settings *settings, bool may_span_hosts,
                          struct error *error) {
  *mailbox = (struct mailbox){.events = events, .may_span_hosts = may_span_hosts};
  watch_exit_status();
  list_init(&mailbox->registrations);
  list_init(&mailbox->held_notices);
  TRY(transport_parse(settings->transports, &mailbox->choice, error));
  host_describe(settings, &mailbox->card.host);
  if (list_empty(&mailboxes))
    TRY(node_open(&link_owner, error));
  ecclResult_t result = advertise(mailbox, settings, error);
  if (list_empty(&mailboxes))
    leave_peers();
  return result;
}

static void log_transports(const struct mailbox *mailbox) {
  for (int i = 0; i < TRANSPORT_COUNT && log_enabled(LOG_INFO); i++) {
    int peers = 0;
    for (int peer = 0; peer < mailbox->size; peer++)
      peers += peer != mailbox->rank && mailbox_transport(mailbox, peer) == transports[i];
    if (peers)
      LOG(LOG_INFO, "rank %d reaches %d of its peers over %s", mailbox->rank, peers,
          transports[i]->name);
  }
}

ecclResult_t mailbox_bind(struct mailbox *mailbox, int rank, int size, const struct card *cards,
                          struct error *error) {
  for (int peer = 0; peer < size; peer++)
    if (!transport_between(&mailbox->choice, &mailbox->card, &cards[peer]))
      return error_set(
          error, ecclInvalidUsage,
          "no transport of ECCL_TRANSPORT joins rank %d on %s and rank %d on %s; allow "
          "tcp",
          rank, mailbox->card.host.name, peer, cards[peer].host.name);
  mailbox->cards = malloc((size_t)size * sizeof *cards);
  mailbox->peers = calloc((unsigned)size, sizeof *mailbox->peers);
  if (!mailbox->cards || !mailbox->peers)
    return error_no_memory(error);
  memcpy(mailbox->cards, cards, (size_t)size * sizeof *cards);
  mailbox->rank = rank;
  mailbox->size = size;
  mailbox->has_spinning_peers = true;
  for (int peer = 0; peer < size; peer++) {
    if ((peer != rank && cards[peer].node == mailbox->card.node) ||
        mailbox_transport(mailbox, peer)->is_network)
      mailbox->has_spinning_peers = false;
    has_spanned_hosts |= cards[peer].host.network != mailbox->card.host.network;
  }
  log_transports(mailbox);
  mailbox->may_span_hosts = false;
  return confine_if_on_one_host(error);
}

static struct packet packet_to(const struct mailbox *mailbox, int peer, enum packet_kind kind) {
  return (struct packet){
      .kind = kind, .mailbox = mailbox->cards[peer].mailbox, .source = mailbox->rank};
}

static void announce_leaving(const struct mailbox *mailbox) {
  for (int peer = 0; peer < mailbox->size; peer++) {
    struct link *link =
        absence_is_final(mailbox->peers[peer].absence) ? NULL : existing_link(mailbox, peer);
    struct packet left = packet_to(mailbox, peer, PACKET_LEFT);
    left.label.words[0] = mailbox->successor;
    if (link)
      link_post(link, &left, NULL);
  }
}

void mailbox_close(struct mailbox *mailbox) {
  list_remove(&mailbox->link);
  for (int rank = 0; rank < mailbox->size; rank++) {
    struct peer *peer = &mailbox->peers[rank];
    for (enum lane lane = 0; lane < LANES; lane++) {
      if (peer->channels[lane])
        peer->channels[lane]->transport->close(peer->channels[lane]);
      free(peer->channels[lane]);
    }
    if (peer->link)
      peer->link->users--;
  }
  announce_leaving(mailbox);
  struct tombstone *tombstone = mailbox->successor ? malloc(sizeof *tombstone) : NULL;
  if (tombstone) {
    *tombstone = (struct tombstone){.mailbox = mailbox->card.mailbox, mailbox->successor};
    list_append(&tombstones, &tombstone->link);
  }
  for (struct held_notice *held;
       (held = LIST_POP(&mailbox->held_notices, struct held_notice, link));)
    free(held);
  registration_remove_all(mailbox);
  free(mailbox->cards);
  free(mailbox->peers);
  if (list_empty(&mailboxes))
    leave_peers();
  else if (mailbox->may_span_hosts)
    confine_if_on_one_host(&(struct error){0});
}

/* A program that exits successfully with live communicators has left them. Without the goodbye, its
 * peers take it for dead. */
__attribute__((destructor)) static void leave_at_exit(void) {
  if (!library_lock_until(clock_now() + SECOND))
    return;
  is_exiting = true;
  LIST_FOR_EACH(struct mailbox, mailbox, &mailboxes, link) {
    if (mailbox->successor)
      announce_leaving(mailbox);
  }
  if (!list_empty(&mailboxes) && !exits_with_failure)
    node_say_goodbye();
  for (int i = 0; i < TRANSPORT_COUNT; i++)
    if (transports[i]->halt)
      transports[i]->halt();
  library_unlock();
}

/* ---- Reaching peers ---- */

struct link *mailbox_connect(struct mailbox *mailbox, int peer) {
  struct link **link = &mailbox->peers[peer].link;
  if (!*link) {
    if (!(*link = mailbox_link_to(mailbox, peer)))
      return NULL;
    (*link)->users++;
  }
  node_dial(*link);
  return *link;
}

bool mailbox_is_dialing(const struct mailbox *mailbox, int peer) {
  return mailbox->peers[peer].link && mailbox->peers[peer].link->state == LINK_DIALING;
}

struct channel *mailbox_open_channel(struct mailbox *mailbox, int peer, enum lane lane) {
  const struct transport *transport = mailbox_transport(mailbox, peer);
  struct link *link = mailbox_connect(mailbox, peer);
  if (!link)
    return NULL;
  struct channel *channel = calloc(1, transport->channel_size);
  if (!channel) {
    break_for_memory(mailbox);
    return NULL;
  }
  *channel = (struct channel){transport, mailbox, link, peer, .lane = lane};
  LOG(LOG_TRACE, "rank %d opens lane %d to rank %d over %s", mailbox->rank, lane, peer,
      transport->name);
  return mailbox->peers[peer].channels[lane] = channel;
}

struct packet channel_packet(const struct channel *channel, enum packet_kind kind) {
  struct packet packet = packet_to(channel->mailbox, channel->peer, kind);
  packet.lane = channel->lane;
  return packet;
}

void channel_break(const struct channel *channel, const char *action) {
  struct error error;
  error_describe_system(&error, "%s rank %d", action, channel->peer);
  channel->mailbox->events->broken(channel->mailbox, &error);
}

void channel_reject(const struct channel *channel) {
  struct error error;
  error_describe(&error, ecclInternalError, "rank %d sent a malformed %s frame", channel->peer,
                 channel->transport->name);
  channel->mailbox->events->broken(channel->mailbox, &error);
}

static void hold_notice(struct mailbox *mailbox, int peer, const void *notice, size_t bytes) {
  struct held_notice *held = malloc(sizeof *held + bytes);
  if (!held) {
    break_for_memory(mailbox);
    return;
  }
  *held = (struct held_notice){.peer = peer, .bytes = bytes};
  memcpy(held->data, notice, bytes);
  list_append(&mailbox->held_notices, &held->link);
}

void mailbox_release_notices(struct mailbox *mailbox) {
  mailbox->holds_notices = false;
  for (struct held_notice *held;
       (held = LIST_POP(&mailbox->held_notices, struct held_notice, link));) {
    mailbox_notify(mailbox, held->peer, held->data, held->bytes);
    free(held);
  }
}

void mailbox_notify(struct mailbox *mailbox, int peer, const void *notice, size_t bytes) {
  if (mailbox->holds_notices) {
    hold_notice(mailbox, peer, notice, bytes);
    return;
  }
  enum absence absence = mailbox->peers[peer].absence;
  if (absence_is_final(absence) || absence == ABSENCE_DROPPED || is_exiting)
    return;
  struct link *link = absence ? mailbox_link_to(mailbox, peer) : mailbox_connect(mailbox, peer);
  if (!link)
    return;
  node_dial(link);
  struct packet packet = packet_to(mailbox, peer, PACKET_NOTICE);
  packet.bytes = (uint32_t)bytes;
  packet.label.words[REPLY_MAILBOX] = mailbox->card.mailbox;
  packet.label.words[REPLY_SOURCE] = (uint64_t)peer;
  link_post(link, &packet, notice);
}

bool mailbox_is_backed_up(const struct mailbox *mailbox, int peer) {
  const struct link *link = existing_link(mailbox, peer);
  return link && link->backlog;
}

bool mailbox_is_linked(const struct mailbox *mailbox, int peer) {
  return existing_link(mailbox, peer) != NULL;
}
