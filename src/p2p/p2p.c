#include "p2p/p2p.h"

#include "base/array.h"
#include "base/lock.h"
#include "core/inline_wait.h"
#include "core/progress.h"
#include "fault/device.h"
#include "fault/fault.h"
#include "fault/watchdog.h"
#include "p2p/eager.h"
#include "p2p/peer.h"
#include "p2p/probe.h"
#include "p2p/rendezvous.h"
#include "p2p/staging.h"
#include "p2p/unmatched.h"

#include <stdlib.h>

/* ---- Submitting and starting ---- */

static enum waiting polling(const struct request *request) {
  (void)request;
  return WAITING_POLL;
}

static void submit_receive(struct p2p *p2p, struct message *receive) {
  struct request *request = &receive->request;
  receive->state = request->args.probe ? RECEIVE_PROBING : RECEIVE_POSTED;
  receive->match.source = request->args.peer;
  receive->match.tag = request->args.tag;
  receive->match.context = request->context;
  if (request->args.probe == PROBE_ONCE)
    request->waiting = polling;
  if (request->args.peer == ECCL_NO_PEER)
    receive_cancel(receive);
  if (receive->state != RECEIVE_POSTED)
    return;
  struct match_entry *entry = match_receive(&p2p->queues, &receive->match);
  if (entry) {
    receive->unexpected = CONTAINER_OF(entry, struct unexpected_message, match);
    message_bind(receive, receive->unexpected->peer, &receive->unexpected->header);
  }
}

void p2p_submit(struct request *request) {
  struct comm_shared *shared = request->context->shared;
  struct p2p *p2p = shared->p2p;
  struct message *message = message_of(request);
  if (request->args.probe != PROBE_ONCE)
    history_record_message(shared, &request->args);
  task_submit(&p2p->task, request, &shared->messages);
  request->peer = request->args.peer < 0 ? ECCL_ANY_SOURCE : request->args.peer;
  list_init(&message->link);
  queue_link_init(&message->lookup);
  message->state = SEND_HELD;
  message->bytes = p2p_args_bytes(&request->args);
  message->bytes_done = 0;
  message->unexpected = NULL;
  message->id = 0;
  message->cts_mode = CTS_ALL;
  message->probe_turns = 0;
  message->send.zero_copy_id = 0;
  message->is_prepared = message->is_declined = message->is_stranded = false;
  message->peer = request->peer == ECCL_ANY_SOURCE ? NULL : p2p_peer_at(p2p, request->peer);
  if (request->kind == REQUEST_RECEIVE) {
    submit_receive(p2p, message);
  } else if (message->peer) {
    list_append(&message->peer->held, &message->link);
    message_index(message, HELD_BY_TAG, (uint32_t)request->args.tag);
  }
}

/* Earlier sends with the same tag must be matched first, even if their streams have not started
 * them yet. They are announced with an RTS, which does not touch their buffers. */
static void announce(struct message *send) {
  struct p2p_peer *peer = send->peer;
  for (struct message *oldest = NULL; oldest != send;) {
    oldest = message_look_up(peer, HELD_BY_TAG, (uint32_t)send->request.args.tag);
    queue_map_remove(&peer->lookup, &oldest->lookup);
    message_move(oldest, SEND_ANNOUNCING, &peer->outgoing);
  }
}

static void start(struct request *request) {
  struct message *message = message_of(request);
  message_count_active(message, +1);
  if (message->state == SEND_HELD && message->peer)
    announce(message);
  else if (message->state == SEND_DATA)
    list_move(&message->peer->outgoing, &message->link);
  else if (message->state == RECEIVE_MATCHED || message->state == RECEIVE_PROBING ||
           message->state == RECEIVE_CANCELLED)
    list_move(&request->context->shared->p2p->local, &message->link);
}

/* ---- Without a request ---- */

/* Whether the call could overtake one that was issued before it. */
static bool could_overtake(const struct p2p_peer *peer, const struct p2p_args *args) {
  if (args->sends)
    return !list_empty(&peer->held) || !list_empty(&peer->outgoing);
  return peer->p2p->task.shared->outstanding || !list_empty(&peer->p2p->queues.unexpected.entries);
}

bool p2p_try(struct comm_context *context, const struct p2p_args *args) {
  struct comm_shared *shared = context->shared;
  struct p2p *p2p = shared->p2p;
  if (!inline_is_allowed(context) || p2p->task.running || args->peer < 0 || args->probe)
    return false;
  struct p2p_peer *peer = p2p->peers[args->peer];
  struct channel *channel = *peer_table_channel_at(&shared->table, args->peer, CHANNEL_P2P);
  if (!peer || !channel || !channel_has_cheap_frames(channel) || could_overtake(peer, args))
    return false;
  task_enter(&p2p->task);
  bool is_done = args->sends ? eager_try_send(peer, channel, args)
                             : eager_try_receive(peer, channel, context, args);
  task_leave(&p2p->task);
  if (is_done)
    history_record_message(shared, args);
  /* The attempt may have failed the communicator. Or a long copy has released the lock, and another
   * thread has found the task running meanwhile and gone to sleep. */
  if (context->error.result)
    progress_hand_over();
  else if (library_should_unlock_for(p2p_args_bytes(args)))
    progress_hand_over_soon();
  return is_done;
}

/* ---- Failures ---- */

void p2p_end_failed(struct p2p *p2p) {
  p2p->has_failed_messages = true;
  task_schedule(&p2p->task);
}

static void end_failed_message(struct message *message) {
  struct unexpected_message *unexpected = message->unexpected;
  if (message->peer)
    p2p_peer_reclaim(message);
  /* The peer's side may be on another context of the communicator, which has not failed. */
  if (message->id)
    fault_withdraw(&message->request, message->id);
  if (unexpected && unexpected->header.kind == P2P_EAGER)
    eager_release(unexpected->peer, unexpected->bytes);
  free(unexpected);
  message->unexpected = NULL;
  if (message->state == RECEIVE_POSTED)
    match_remove(&message->request.context->shared->p2p->queues.posted, &message->match);
  message_finish(message, true);
}

static void end_failed_messages(struct p2p *p2p) {
  p2p->has_failed_messages = false;
  LIST_FOR_EACH(struct request, request, &p2p->task.shared->messages, link) {
    if (message_has_failed(message_of(request)))
      end_failed_message(message_of(request));
  }
}

/* ---- News from peers ---- */

void p2p_on_activity(struct p2p *p2p, int rank, bool is_full) {
  struct p2p_peer *peer = p2p_peer_at(p2p, rank);
  if (peer && is_full) {
    peer->must_drain = true;
    task_schedule(&p2p->task);
  }
}

static void decline_unmatched_of(struct p2p_peer *peer) {
  /* Its RTS frames may still be in the channel, so that is read to the end first. */
  peer->must_drain = peer->must_decline = true;
  task_schedule(&peer->p2p->task);
}

void p2p_decline_unmatched(struct p2p *p2p) {
  LIST_FOR_EACH(struct p2p_peer, peer, &p2p->used_peers, link) {
    decline_unmatched_of(peer);
  }
}

static void on_withdrawn(struct p2p_peer *peer, const struct control_message *control) {
  uint32_t id = control->failure.message_id;
  bool is_from_sender = control->failure.is_from_sender;
  const struct message *message =
      message_look_up(peer, is_from_sender ? RECEIVES_BY_ID : SENDS_BY_ID, id);
  if (message && control->failure.spares_peers)
    fault_raise_sparing_peers(message->request.context, &control->failure.error);
  else if (message)
    fault_raise(message->request.context, &control->failure.error);
  else if (is_from_sender)
    rendezvous_forget_rts(peer, id);
}

void p2p_on_control(struct comm_context *context, int rank, const struct control_message *message) {
  bool is_withdrawal = message->kind == CONTROL_WITHDRAWN;
  bool has_failed = message->kind == CONTROL_FAILED && message->failure.spares_peers;
  bool waits_in_vain = message->kind == CONTROL_PROBE && !message->probe.is_collective &&
                       context->shared->finalized && !context->error.result;
  struct p2p_peer *peer =
      is_withdrawal || has_failed || waits_in_vain ? p2p_peer_at(context->shared->p2p, rank) : NULL;
  if (!peer)
    return;
  if (is_withdrawal)
    on_withdrawn(peer, message);
  else if (has_failed)
    peer->has_failed = true;
  else
    decline_unmatched_of(peer);
}

/* ---- The task ---- */

/* For a receive in `p2p->local`. Returns whether it made progress. */
static bool advance_locally(struct message *receive) {
  if (message_has_failed(receive) || receive->state == RECEIVE_PROBING)
    return false;
  if (receive->state == RECEIVE_CANCELLED) {
    message_finish(receive, false);
  } else if (receive->state == RECEIVE_COPYING_TO_DEVICE) {
    if (!staging_is_stored(&receive->request))
      return false;
    message_finish(receive, false);
  } else if (receive->unexpected->header.kind == P2P_EAGER) {
    return eager_take_unexpected(receive);
  } else {
    rendezvous_accept(receive);
  }
  return true;
}

static bool advance(struct task *task) {
  struct p2p *p2p = CONTAINER_OF(task, struct p2p, task);
  bool moved = false;
  LIST_FOR_EACH(struct message, receive, &p2p->local, link) {
    moved |= advance_locally(receive);
  }
  p2p->has_unread_frames = false;
  LIST_FOR_EACH(struct p2p_peer, peer, &p2p->used_peers, link) {
    moved |= p2p_peer_advance(peer);
  }
  if (!list_empty(&p2p->local))
    moved |= probes_advance(p2p);
  if (p2p->must_check_sources && !moved)
    unmatched_check_any_source(p2p);
  while (p2p->has_failed_messages)
    end_failed_messages(p2p);

  bool has_work = p2p->started > 0;
  LIST_FOR_EACH(struct p2p_peer, peer, &p2p->used_peers, link) {
    has_work |= peer->must_drain || peer->must_decline;
  }
  if (!has_work)
    task_unschedule(task);
  return moved;
}

static void inspect(struct task *task, int64_t now) {
  if (!messages_may_be_scanned(task->shared,
                               &CONTAINER_OF(task, struct p2p, task)->next_inspection))
    return;
  LIST_FOR_EACH(struct request, request, &task->shared->messages, link) {
    if (!request->started || (request->staging && fault_inspect_device(request, now)))
      continue;
    watchdog_inspect(request, now);
    unmatched_inspect_any_source(request, now);
  }
}

static int awaited(const struct task *task) {
  enum { MOST_SCANNED = 64 };
  const struct request *request = first_awaited_message(task->shared, MOST_SCANNED);
  return request ? request->peer : -1;
}

bool p2p_create(struct comm_shared *shared) {
  static const struct task_operations operations = {start, advance, inspect, awaited};
  struct p2p *p2p = shared->p2p = calloc_apart(1, sizeof *p2p);
  if (!p2p)
    return false;
  task_init(&p2p->task, &operations, shared);
  match_init(&p2p->queues);
  list_init(&p2p->used_peers);
  list_init(&p2p->local);
  return true;
}

bool p2p_bind(struct comm_shared *shared, int size) {
  shared->p2p->peers = calloc((size_t)size, sizeof(struct p2p_peer *));
  return shared->p2p->peers != NULL;
}

void p2p_free(struct p2p *p2p) {
  if (!p2p)
    return;
  assert(!task_is_scheduled(&p2p->task) && list_empty(&p2p->queues.posted.entries));
  LIST_FOR_EACH(struct unexpected_message, kept, &p2p->queues.unexpected.entries, match.link) {
    match_remove(&p2p->queues.unexpected, &kept->match);
    free(kept);
  }
  for (struct p2p_peer *peer; (peer = LIST_POP(&p2p->used_peers, struct p2p_peer, link));) {
    rendezvous_free(peer);
    free(peer);
  }
  free(p2p->peers);
  free(p2p);
}
