#include "p2p/probe.h"

#include "core/progress.h"

/* Enough to read past all the eager messages that a peer has credits for, while a peer that keeps
 * sending cannot hold the caller. */
#define MAX_PROBE_TURNS 128

static bool finish_if_found(struct message *probe) {
  struct request *request = &probe->request;
  const struct match_entry *entry =
      match_peek(&request->context->shared->p2p->queues, &probe->match);
  if (!entry)
    return false;
  request->peer = entry->source;
  request->args.tag = entry->tag;
  request->args.count = CONTAINER_OF(entry, struct unexpected_message, match)->header.count;
  message_finish(probe, false);
  return true;
}

static bool should_give_up(const struct p2p *p2p, struct message *probe) {
  return probe->request.args.probe == PROBE_ONCE &&
         (!p2p->has_unread_frames || ++probe->probe_turns >= MAX_PROBE_TURNS);
}

bool probes_advance(struct p2p *p2p) {
  bool has_found = false;
  LIST_FOR_EACH(struct message, probe, &p2p->local, link) {
    if (probe->state != RECEIVE_PROBING || message_has_failed(probe))
      continue;
    if (finish_if_found(probe)) {
      has_found = true;
    } else if (should_give_up(p2p, probe)) {
      probe->state = RECEIVE_CANCELLED;
      message_finish(probe, false);
    }
  }
  return has_found;
}

void receive_cancel(struct message *receive) {
  receive->state = RECEIVE_CANCELLED;
  receive->bytes = receive->request.args.count = 0;
  if (receive->request.started)
    list_move(&receive->request.context->shared->p2p->local, &receive->link);
}

int receives_cancel_posted(const struct comm_context *context, int peer, int tag) {
  struct p2p *p2p = context->shared->p2p;
  int count = 0;
  LIST_FOR_EACH(struct message, receive, &p2p->queues.posted.entries, match.link) {
    const struct request *request = &receive->request;
    if (request->context != context || request->args.peer != peer || request->args.tag != tag ||
        !request->args.status || message_has_failed(receive))
      continue;
    match_remove(&p2p->queues.posted, &receive->match);
    receive_cancel(receive);
    count++;
  }
  if (count) {
    task_make_public(&p2p->task);
    progress_hand_over();
  }
  return count;
}
