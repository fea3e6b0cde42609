#include "fault/control.h"

#include "comm/agreement/agreement.h"

/* ---- Sending ---- */

void notice_send(struct family *family, int peer, const struct notice *notice) {
  mailbox_notify(&family->mailbox, peer, notice, sizeof *notice);
}

void notice_spread(const struct context *context, const struct notice *notice) {
  for (int rank = 0; rank < context->size; rank++) {
    int peer = context_family_rank(context, rank);
    if (rank != context->rank && (context->is_pair || family_is_neighbour(context->family, peer) ||
                                  mailbox_is_linked(&context->family->mailbox, peer)))
      notice_send(context->family, peer, notice);
  }
}

/* ---- What the mailbox reports ---- */

static struct family *family_of(struct mailbox *mailbox) {
  return CONTAINER_OF(mailbox, struct family, mailbox);
}

static void on_notice(struct mailbox *mailbox, int peer, const void *data, size_t bytes) {
  struct family *family = family_of(mailbox);
  struct notice notice;
  if (bytes != sizeof notice)
    return;
  memcpy(&notice, data, sizeof notice);
  struct context *context = &family->parent;
  if (notice.of_pair && !(context = family_pair(family, peer)))
    failure_no_memory(&family->parent);
  else if (notice.kind <= NOTICE_PENDING)
    failure_on_error(context, peer, &notice);
  else if (notice.kind == NOTICE_PROBE)
    failure_on_probe(context, peer, &notice);
  else if (notice.kind == NOTICE_LEAD)
    stall_on_lead(family, peer, &notice.lead);
  else if (notice.kind == NOTICE_DIED)
    departure_on_died(family, &notice);
  else if (notice.kind == NOTICE_LEAVERS)
    departure_note_leavers(family);
  else if (notice.kind == NOTICE_SHRINK)
    agreement_receive(family, peer, &notice.shrink);
}

static void on_died(struct mailbox *mailbox, int peer) {
  failure_declare_dead(family_of(mailbox), peer);
}

static void on_disconnected(struct mailbox *mailbox, int peer) {
  failure_disconnected(family_of(mailbox), peer);
}

static void on_messaged(struct mailbox *mailbox, int peer, bool full) {
  post_contacted(&family_of(mailbox)->post, peer, full);
}

static void on_broken(struct mailbox *mailbox, const struct error *cause) {
  failure_break(family_of(mailbox), cause);
}

const struct mailbox_events failure_events = {on_notice, on_messaged, on_died, on_disconnected,
                                              on_broken};
