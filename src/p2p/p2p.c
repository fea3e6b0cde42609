#include "p2p/p2p.h"

#include "core/staging.h"
#include "fault/fault.h"
#include "p2p/peer.h"
#include "p2p/unmatched.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static struct p2p *p2p_of(const struct request *request) {
  return &request->context->shared->p2p;
}

struct p2p_peer *p2p_p2p_peer(struct p2p *p2p, int rank) {
  if (p2p->by_rank[rank])
    return p2p->by_rank[rank];
  struct p2p_peer *with = malloc(sizeof *with);
  if (!with) {
    fault_no_memory(&p2p->task.shared->parent);
    return NULL;
  }
  *with = (struct p2p_peer){.shared = p2p->task.shared, .rank = rank, .credits = EAGER_CREDITS};
  list_init(&with->held);
  list_init(&with->outgoing);
  list_init(&with->offered);
  list_init(&with->receiving);
  list_init(&with->lent);
  list_init(&with->withdrawn);
  list_append(&p2p->correspondents, &with->link);
  return p2p->by_rank[rank] = with;
}

/* Adds or takes away a started request's reason to read its peer's lane. */
static void count_interest(struct request *request, int change) {
  if (!request->started)
    return;
  if (request->message.with)
    request->message.with->active_requests += change;
  else
    p2p_of(request)->any_source += change;
}

static const char *wildcard_text(int value, char text[16]) {
  snprintf(text, 16, "%d", value);
  return value < 0 ? "any" : text;
}

const char *p2p_text(const struct p2p_args *args, char *text, size_t capacity) {
  char peer[16];
  char tag[16];
  snprintf(text, capacity, "%s(%s=%zu, %s, peer=%s, tag=%s)", args->sends ? "send" : "recv",
           args->sends || args->exact ? "count" : "capacity", args->count, type_name(args->type),
           wildcard_text(args->peer, peer), wildcard_text(args->tag, tag));
  return text;
}

/* ---- Matching ---- */

static bool is_for(const struct request *receive, int source, const struct p2p_header *letter) {
  const struct p2p_args *args = &receive->message.args;
  bool from_source = args->peer == ECCL_ANY_SOURCE ? context_rank_of(receive->context, source) >= 0
                                                   : args->peer == source;
  return from_source && letter_has_tag_of(letter, args) && !receive->context->error.result;
}

static void reject_match(const struct request *receive, int source,
                         const struct p2p_header *letter) {
  int rank = receive->context->shared->parent.rank;
  char call[SIGNATURE_TEXT_SIZE];
  struct error error;
  error_describe(&error, ecclInvalidUsage,
                 "rank %d called send(count=%" PRIu64 ", %s, peer=%d, tag=%d), rank %d called %s",
                 source, letter->count, type_name((ecclDataType_t)letter->type), rank, letter->tag,
                 rank, p2p_text(&receive->message.args, call, sizeof call));
  fault_raise(receive->context, &error);
}

static void bind_receive(struct request *receive, struct p2p_peer *from,
                         const struct p2p_header *letter) {
  struct message *message = &receive->message;
  count_interest(receive, -1);
  message->with = from;
  count_interest(receive, +1);
  list_remove(&receive->link);
  message->phase = PHASE_MATCHED;
  message->id = letter->kind == P2P_RTS ? letter->id : 0;
  receive->stalled_since = 0;
  if (!letter_fits(letter, &message->args)) {
    reject_match(receive, from->rank, letter);
    return;
  }
  message->args.count = letter->count;
  message->bytes = letter->count * type_size(message->args.type);
  message->args.tag = letter->tag;
}

struct request *p2p_match(struct p2p_peer *from, const struct p2p_header *letter) {
  LIST_FOR_EACH(struct request, receive, &from->shared->p2p.posted, link) {
    if (is_for(receive, from->rank, letter)) {
      bind_receive(receive, from, letter);
      return receive;
    }
  }
  return NULL;
}

static void submit_receive(struct p2p *p2p, struct request *receive) {
  LIST_FOR_EACH(struct unexpected_message, unexpected, &p2p->unexpected, link) {
    if (is_for(receive, unexpected->from->rank, &unexpected->letter)) {
      list_remove(&unexpected->link);
      receive->message.unexpected = unexpected;
      bind_receive(receive, unexpected->from, &unexpected->letter);
      return;
    }
  }
  receive->message.phase = PHASE_POSTED;
  list_append(&p2p->posted, &receive->link);
}

/* ---- A request's life ---- */

void p2p_submit(struct request *request) {
  struct p2p *p2p = p2p_of(request);
  struct message *message = &request->message;
  list_append(&p2p->requests, &message->member);
  message->phase = PHASE_HELD;
  message->unexpected = NULL;
  message->id = 0;
  message->bytes = message->args.count * type_size(message->args.type);
  message->bytes_done = 0;
  message->packed = message->is_declined = message->is_stranded = false;
  message->grant = GRANT_ALL;
  message->send.zero_copy_id = 0;
  message->with =
      message->args.peer == ECCL_ANY_SOURCE ? NULL : p2p_p2p_peer(p2p, message->args.peer);
  if (request->kind == REQUEST_RECEIVE)
    submit_receive(p2p, request);
  else if (message->with)
    list_append(&message->with->held, &request->link);
}

/* Earlier sends with the tag must be matched first, even if their streams have not reached them.
 * They are offered, which does not touch their buffers. */
static void announce(struct p2p_peer *with, struct request *request_to_send) {
  LIST_FOR_EACH(struct request, earlier, &with->held, link) {
    if (earlier->message.args.tag == request_to_send->message.args.tag) {
      earlier->message.phase = PHASE_ANNOUNCE;
      list_move(&with->outgoing, &earlier->link);
    }
    if (earlier == request_to_send)
      return;
  }
}

void p2p_start(struct request *request) {
  struct p2p *p2p = p2p_of(request);
  struct message *message = &request->message;
  p2p->started++;
  count_interest(request, +1);
  if (message->phase == PHASE_HELD && message->with)
    announce(message->with, request);
  else if (message->phase == PHASE_STREAM)
    list_move(&message->with->outgoing, &request->link);
  else if (message->phase == PHASE_MATCHED)
    list_move(&p2p->matched, &request->link);
  task_schedule(&p2p->task);
}

void p2p_finish(struct request *request, bool failed) {
  struct message *message = &request->message;
  if (message->args.status && !failed)
    *message->args.status =
        (ecclStatus_t){.source = context_rank_of(request->context, message->with->rank),
                       .tag = message->args.tag,
                       .count = message->args.count};
  if (request->staging)
    staging_forget(request);
  p2p_of(request)->started -= request->started;
  if (message->is_stranded)
    unmatched_forget(request);
  count_interest(request, -1);
  list_remove(&message->member);
  task_finish(request, failed);
}

/* ---- Failures ---- */

void p2p_sweep(struct p2p *p2p) {
  p2p->must_sweep = true;
  task_schedule(&p2p->task);
}

/* The peer may be using another handle of the family, which has not failed. */
static void cancel(struct request *request) {
  struct message *message = &request->message;
  if (message->with)
    p2p_peer_recall(request);
  if (message->with && message->id)
    fault_withdraw(request, message->with->rank);
  if (message->unexpected)
    p2p_peer_discard(message->unexpected);
  p2p_finish(request, true);
}

static void sweep(struct p2p *p2p) {
  p2p->must_sweep = false;
  LIST_FOR_EACH(struct request, request, &p2p->requests, message.member) {
    if (request->context->error.result || request->own_error)
      cancel(request);
  }
}

static void forget_offer(struct p2p *p2p, struct p2p_peer *from, uint32_t id) {
  LIST_FOR_EACH(struct unexpected_message, unexpected, &p2p->unexpected, link) {
    if (unexpected->from == from && unexpected->letter.kind == P2P_RTS &&
        unexpected->letter.id == id) {
      list_remove(&unexpected->link);
      free(unexpected);
      return;
    }
  }
  bool is_unread = (int32_t)(id - from->offers_seen) > 0;
  struct unexpected_message *marker = is_unread ? calloc(1, sizeof *marker) : NULL;
  if (marker) {
    marker->letter.id = id;
    list_append(&from->withdrawn, &marker->link);
  }
}

struct comm_context *p2p_withdrawn(struct p2p *p2p, int peer, uint32_t id, bool by_sender) {
  struct p2p_peer *with = p2p_p2p_peer(p2p, peer);
  if (!with)
    return NULL;
  LIST_FOR_EACH(struct request, request, &p2p->requests, message.member) {
    if (request->message.with == with && request->message.id == id &&
        request->kind == (by_sender ? REQUEST_RECEIVE : REQUEST_SEND))
      return request->context;
  }
  if (by_sender)
    forget_offer(p2p, with, id);
  return NULL;
}

/* ---- Turns ---- */

void p2p_contacted(struct p2p *p2p, int peer, bool full) {
  struct p2p_peer *with = p2p_p2p_peer(p2p, peer);
  if (with && full) {
    with->is_full = true;
    task_schedule(&p2p->task);
  }
}

static bool advance(struct task *task) {
  struct p2p *p2p = CONTAINER_OF(task, struct p2p, task);
  bool moved = false;
  for (struct request *receive; (receive = LIST_POP(&p2p->matched, struct request, link));) {
    if (!receive->context->error.result)
      p2p_peer_collect(receive);
    moved = true;
  }
  LIST_FOR_EACH(struct p2p_peer, with, &p2p->correspondents, link) {
    moved |= p2p_peer_advance(with);
  }
  LIST_FOR_EACH(struct request, receive, &p2p->landing, link) {
    moved |= p2p_peer_land(receive);
  }
  if (p2p->must_check_sources && !moved)
    unmatched_check_any_source(p2p);
  while (p2p->must_sweep)
    sweep(p2p);
  bool has_work = p2p->started > 0;
  LIST_FOR_EACH(struct p2p_peer, with, &p2p->correspondents, link) {
    has_work |= with->is_full || with->must_decline;
  }
  if (!has_work)
    task_retire(task);
  return moved;
}

static void inspect(struct task *task, int64_t now) {
  struct p2p *p2p = CONTAINER_OF(task, struct p2p, task);
  LIST_FOR_EACH(struct request, request, &p2p->requests, message.member) {
    struct p2p_peer *with = request->message.with;
    if (!request->started || (request->staging && staging_inspect(request, now)))
      continue;
    fault_inspect(request, with ? with->rank : ECCL_ANY_SOURCE, with ? &with->next_probe : NULL,
                  now);
    if (!with)
      unmatched_inspect_any_source(request, now);
  }
}

void p2p_init(struct comm_shared *shared) {
  struct p2p *p2p = &shared->p2p;
  p2p->task = (struct task){.shared = shared, .advance = advance, .inspect = inspect};
  list_init(&p2p->task.link);
  list_init(&p2p->correspondents);
  list_init(&p2p->requests);
  list_init(&p2p->posted);
  list_init(&p2p->unexpected);
  list_init(&p2p->matched);
  list_init(&p2p->landing);
}

bool p2p_reserve(struct p2p *p2p, int size) {
  p2p->by_rank = calloc((size_t)size, sizeof(struct p2p_peer *));
  return p2p->by_rank != NULL;
}

static void free_envelopes(struct list *queue) {
  for (struct unexpected_message *unexpected;
       (unexpected = LIST_POP(queue, struct unexpected_message, link));)
    free(unexpected);
}

void p2p_free(struct p2p *p2p) {
  free_envelopes(&p2p->unexpected);
  for (struct p2p_peer *with; (with = LIST_POP(&p2p->correspondents, struct p2p_peer, link));) {
    free_envelopes(&with->withdrawn);
    free(with);
  }
  free(p2p->by_rank);
}
