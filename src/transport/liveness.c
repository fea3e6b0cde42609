#include "transport/liveness.h"

#include "base/clock.h"
#include "net/process.h"

static void set_absence(struct peer *peer, enum absence absence) {
  peer->absence = absence;
  peer->absent_since = clock_now();
}

static void redial(struct mailbox *mailbox, int peer, const struct link *lost) {
  struct link *link = mailbox_link_to(mailbox, peer);
  if (!link)
    return;
  /* The verdict must not wait for another address, which may swallow packets. */
  if (endpoint_has_address(&link->endpoint, &lost->peer_address)) {
    link->endpoint.addresses[0] = lost->peer_address;
    link->endpoint.address_count = 1;
  }
  node_dial(link);
}

static void mark_broken(struct mailbox *mailbox, int peer) {
  set_absence(&mailbox->peers[peer], ABSENCE_BROKEN);
  mailbox->events->disconnected(mailbox, peer);
}

void liveness_link_opened(struct mailbox *mailbox, int peer) {
  if (mailbox->peers[peer].absence == ABSENCE_LOST)
    mark_broken(mailbox, peer);
}

void liveness_link_closed(struct mailbox *mailbox, int peer, const struct link *link,
                          enum absence absence) {
  enum absence before = mailbox->peers[peer].absence;
  if (absence_is_final(before) || before == ABSENCE_DROPPED)
    return;
  bool was_lost = before == ABSENCE_LOST || before == ABSENCE_BROKEN;
  if (absence == ABSENCE_UNREACHABLE && before == ABSENCE_LOST)
    mark_broken(mailbox, peer);
  else if (absence != ABSENCE_UNREACHABLE || !before)
    set_absence(&mailbox->peers[peer], absence);
  if (absence == ABSENCE_LOST)
    redial(mailbox, peer, link);
  else if (absence == ABSENCE_ENDED && was_lost)
    mailbox->events->died(mailbox, peer);
}

void liveness_peer_left(struct mailbox *mailbox, int peer, uint64_t successor) {
  set_absence(&mailbox->peers[peer], ABSENCE_LEFT);
  mailbox->peers[peer].successor = successor;
}

void liveness_peer_ended(struct mailbox *mailbox, int peer) {
  if (!absence_is_final(mailbox->peers[peer].absence))
    set_absence(&mailbox->peers[peer], ABSENCE_ENDED);
}
