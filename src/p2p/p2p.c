#include "p2p/p2p.h"

#include "core/staging.h"
#include "fault/fault.h"
#include "p2p/peer.h"
#include "p2p/unmatched.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static struct post_office *office_of(const struct request *request) {
  return &request->context->family->post;
}

struct correspondent *post_correspondent(struct post_office *office, int rank) {
  if (office->by_rank[rank])
    return office->by_rank[rank];
  struct correspondent *with = malloc(sizeof *with);
  if (!with) {
    failure_no_memory(&office->task.family->parent);
    return NULL;
  }
  *with =
      (struct correspondent){.family = office->task.family, .rank = rank, .budget = EAGER_BUDGET};
  list_init(&with->held);
  list_init(&with->outgoing);
  list_init(&with->offered);
  list_init(&with->receiving);
  list_init(&with->lent);
  list_init(&with->withdrawn);
  list_append(&office->correspondents, &with->link);
  return office->by_rank[rank] = with;
}

/* Adds or takes away a started request's reason to read its peer's lane. */
static void count_interest(struct request *request, int change) {
  if (!request->started)
    return;
  if (request->message.with)
    request->message.with->interest += change;
  else
    office_of(request)->any_source += change;
}

static const char *wildcard_text(int value, char text[16]) {
  snprintf(text, 16, "%d", value);
  return value < 0 ? "any" : text;
}

const char *post_text(const struct mail *mail, char *text, size_t capacity) {
  char peer[16];
  char tag[16];
  snprintf(text, capacity, "%s(%s=%zu, %s, peer=%s, tag=%s)", mail->sends ? "send" : "recv",
           mail->sends || mail->exact ? "count" : "capacity", mail->count, type_name(mail->type),
           wildcard_text(mail->peer, peer), wildcard_text(mail->tag, tag));
  return text;
}

/* ---- Matching ---- */

static bool is_for(const struct request *receive, int source, const struct letter *letter) {
  const struct mail *mail = &receive->message.mail;
  bool from_source = mail->peer == ECCL_ANY_SOURCE ? context_rank_of(receive->context, source) >= 0
                                                   : mail->peer == source;
  return from_source && letter_has_tag_of(letter, mail) && !receive->context->error.result;
}

static void reject_match(const struct request *receive, int source, const struct letter *letter) {
  int rank = receive->context->family->parent.rank;
  char call[SIGNATURE_TEXT_SIZE];
  struct error error;
  error_describe(&error, ecclInvalidUsage,
                 "rank %d called send(count=%" PRIu64 ", %s, peer=%d, tag=%d), rank %d called %s",
                 source, letter->count, type_name((ecclDataType_t)letter->type), rank, letter->tag,
                 rank, post_text(&receive->message.mail, call, sizeof call));
  failure_raise(receive->context, &error);
}

static void bind_receive(struct request *receive, struct correspondent *from,
                         const struct letter *letter) {
  struct message *message = &receive->message;
  count_interest(receive, -1);
  message->with = from;
  count_interest(receive, +1);
  list_remove(&receive->link);
  message->phase = PHASE_MATCHED;
  message->id = letter->kind == LETTER_OFFER ? letter->id : 0;
  receive->stalled_since = 0;
  if (!letter_fits(letter, &message->mail)) {
    reject_match(receive, from->rank, letter);
    return;
  }
  message->mail.count = letter->count;
  message->bytes = letter->count * type_size(message->mail.type);
  message->mail.tag = letter->tag;
}

struct request *post_match(struct correspondent *from, const struct letter *letter) {
  LIST_FOR_EACH(struct request, receive, &from->family->post.posted, link) {
    if (is_for(receive, from->rank, letter)) {
      bind_receive(receive, from, letter);
      return receive;
    }
  }
  return NULL;
}

static void submit_receive(struct post_office *office, struct request *receive) {
  LIST_FOR_EACH(struct envelope, envelope, &office->envelopes, link) {
    if (is_for(receive, envelope->from->rank, &envelope->letter)) {
      list_remove(&envelope->link);
      receive->message.envelope = envelope;
      bind_receive(receive, envelope->from, &envelope->letter);
      return;
    }
  }
  receive->message.phase = PHASE_POSTED;
  list_append(&office->posted, &receive->link);
}

/* ---- A request's life ---- */

void post_submit(struct request *request) {
  struct post_office *office = office_of(request);
  struct message *message = &request->message;
  list_append(&office->requests, &message->member);
  message->phase = PHASE_HELD;
  message->envelope = NULL;
  message->id = 0;
  message->bytes = message->mail.count * type_size(message->mail.type);
  message->bytes_done = 0;
  message->packed = message->is_declined = message->is_stranded = false;
  message->grant = GRANT_ALL;
  message->parcel.loan = 0;
  message->with =
      message->mail.peer == ECCL_ANY_SOURCE ? NULL : post_correspondent(office, message->mail.peer);
  if (request->kind == REQUEST_RECEIVE)
    submit_receive(office, request);
  else if (message->with)
    list_append(&message->with->held, &request->link);
}

/* Earlier sends with the tag must be matched first, even if their streams have not reached them.
 * They are offered, which does not touch their buffers. */
static void announce(struct correspondent *with, struct request *send) {
  LIST_FOR_EACH(struct request, earlier, &with->held, link) {
    if (earlier->message.mail.tag == send->message.mail.tag) {
      earlier->message.phase = PHASE_ANNOUNCE;
      list_move(&with->outgoing, &earlier->link);
    }
    if (earlier == send)
      return;
  }
}

void post_start(struct request *request) {
  struct post_office *office = office_of(request);
  struct message *message = &request->message;
  office->started++;
  count_interest(request, +1);
  if (message->phase == PHASE_HELD && message->with)
    announce(message->with, request);
  else if (message->phase == PHASE_STREAM)
    list_move(&message->with->outgoing, &request->link);
  else if (message->phase == PHASE_MATCHED)
    list_move(&office->matched, &request->link);
  task_schedule(&office->task);
}

void post_finish(struct request *request, bool failed) {
  struct message *message = &request->message;
  if (message->mail.status && !failed)
    *message->mail.status =
        (ecclStatus_t){.source = context_rank_of(request->context, message->with->rank),
                       .tag = message->mail.tag,
                       .count = message->mail.count};
  if (request->staging)
    staging_forget(request);
  office_of(request)->started -= request->started;
  if (message->is_stranded)
    unmatched_forget(request);
  count_interest(request, -1);
  list_remove(&message->member);
  task_finish(request, failed);
}

/* ---- Failures ---- */

void post_sweep(struct post_office *office) {
  office->must_sweep = true;
  task_schedule(&office->task);
}

/* The peer may be using another handle of the family, which has not failed. */
static void cancel(struct request *request) {
  struct message *message = &request->message;
  if (message->with)
    correspondent_recall(request);
  if (message->with && message->id)
    failure_withdraw(request, message->with->rank);
  if (message->envelope)
    correspondent_discard(message->envelope);
  post_finish(request, true);
}

static void sweep(struct post_office *office) {
  office->must_sweep = false;
  LIST_FOR_EACH(struct request, request, &office->requests, message.member) {
    if (request->context->error.result || request->own_error)
      cancel(request);
  }
}

static void forget_offer(struct post_office *office, struct correspondent *from, uint32_t id) {
  LIST_FOR_EACH(struct envelope, envelope, &office->envelopes, link) {
    if (envelope->from == from && envelope->letter.kind == LETTER_OFFER &&
        envelope->letter.id == id) {
      list_remove(&envelope->link);
      free(envelope);
      return;
    }
  }
  bool is_unread = (int32_t)(id - from->offers_seen) > 0;
  struct envelope *marker = is_unread ? calloc(1, sizeof *marker) : NULL;
  if (marker) {
    marker->letter.id = id;
    list_append(&from->withdrawn, &marker->link);
  }
}

struct context *post_withdrawn(struct post_office *office, int peer, uint32_t id, bool by_sender) {
  struct correspondent *with = post_correspondent(office, peer);
  if (!with)
    return NULL;
  LIST_FOR_EACH(struct request, request, &office->requests, message.member) {
    if (request->message.with == with && request->message.id == id &&
        request->kind == (by_sender ? REQUEST_RECEIVE : REQUEST_SEND))
      return request->context;
  }
  if (by_sender)
    forget_offer(office, with, id);
  return NULL;
}

/* ---- Turns ---- */

void post_contacted(struct post_office *office, int peer, bool full) {
  struct correspondent *with = post_correspondent(office, peer);
  if (with && full) {
    with->is_full = true;
    task_schedule(&office->task);
  }
}

static bool advance(struct task *task) {
  struct post_office *office = CONTAINER_OF(task, struct post_office, task);
  bool moved = false;
  for (struct request *receive; (receive = LIST_POP(&office->matched, struct request, link));) {
    if (!receive->context->error.result)
      correspondent_collect(receive);
    moved = true;
  }
  LIST_FOR_EACH(struct correspondent, with, &office->correspondents, link) {
    moved |= correspondent_advance(with);
  }
  LIST_FOR_EACH(struct request, receive, &office->landing, link) {
    moved |= correspondent_land(receive);
  }
  if (office->must_check_sources && !moved)
    unmatched_check_any_source(office);
  while (office->must_sweep)
    sweep(office);
  bool has_work = office->started > 0;
  LIST_FOR_EACH(struct correspondent, with, &office->correspondents, link) {
    has_work |= with->is_full || with->must_decline;
  }
  if (!has_work)
    task_retire(task);
  return moved;
}

static void inspect(struct task *task, int64_t now) {
  struct post_office *office = CONTAINER_OF(task, struct post_office, task);
  LIST_FOR_EACH(struct request, request, &office->requests, message.member) {
    struct correspondent *with = request->message.with;
    if (!request->started || (request->staging && staging_inspect(request, now)))
      continue;
    failure_inspect(request, with ? with->rank : ECCL_ANY_SOURCE, with ? &with->next_probe : NULL,
                    now);
    if (!with)
      unmatched_inspect_any_source(request, now);
  }
}

void post_init(struct family *family) {
  struct post_office *office = &family->post;
  office->task = (struct task){.family = family, .advance = advance, .inspect = inspect};
  list_init(&office->task.link);
  list_init(&office->correspondents);
  list_init(&office->requests);
  list_init(&office->posted);
  list_init(&office->envelopes);
  list_init(&office->matched);
  list_init(&office->landing);
}

bool post_reserve(struct post_office *office, int size) {
  office->by_rank = calloc((size_t)size, sizeof(struct correspondent *));
  return office->by_rank != NULL;
}

static void free_envelopes(struct list *envelopes) {
  for (struct envelope *envelope; (envelope = LIST_POP(envelopes, struct envelope, link));)
    free(envelope);
}

void post_free(struct post_office *office) {
  free_envelopes(&office->envelopes);
  for (struct correspondent *with;
       (with = LIST_POP(&office->correspondents, struct correspondent, link));) {
    free_envelopes(&with->withdrawn);
    free(with);
  }
  free(office->by_rank);
}
