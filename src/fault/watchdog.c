/* Ranks that are behind. The peer that a request waits for is often waiting itself. So a stalled
 * rank probes its peer, which answers with a lead: itself if it is not waiting, and otherwise the
 * lead that it has from its own peer. Better leads follow as they come. */
#include "fault/control.h"

#include <stdlib.h>

#define PROBE_AFTER (200 * MILLISECOND)
#define PROBE_INTERVAL SECOND
/* A running process answers at once, from its progress thread. */
#define ANSWER_TIME (100 * MILLISECOND)
/* A request that has not moved for this long counts as waiting. */
#define WAITING_TIME (15 * MILLISECOND)
/* How far a deadline may be overrun in order to name the right rank. */
#define GRACE_TIME (300 * MILLISECOND)
/* How long a collective that has failed on another rank may still wait here for its data. */
#define LAST_DATA_TIME (100 * MILLISECOND)

int64_t failure_warning_time = WARNING_TIME;

enum lead_state { LEAD_NONE, LEAD_WAITING, LEAD_BEHIND, LEAD_SILENT };

struct watchdog_probe {
  /* This rank's, of the peer. */
  int64_t unanswered_since;
  struct probe_reply lead;
  /* The peer's, of this rank. */
  struct comm_context *asked_about;
  int64_t asked_at;
  int told_rank;
  enum lead_state told_state;
};

/* NULL if memory ran out, which only makes the messages poorer. */
static struct watchdog_probe *inquiry_with(struct comm_shared *shared, int peer) {
  if (!shared->inquiries)
    shared->inquiries = calloc((size_t)shared->parent.size, sizeof *shared->inquiries);
  return shared->inquiries ? &shared->inquiries[peer] : NULL;
}

/* ---- Asking ---- */

static void probe(const struct request *request, int peer, int64_t now) {
  struct comm_shared *shared = request->context->shared;
  struct control_message control = control_of_kind(CONTROL_PROBE, request->context->is_pair);
  if (request->kind == REQUEST_COLLECTIVE) {
    control.probe.has_call = true;
    control.probe.call = request->call.signature;
  }
  struct watchdog_probe *inquiry = inquiry_with(shared, peer);
  if (inquiry && !inquiry->unanswered_since)
    inquiry->unanswered_since = now;
  /* Probes would only pile up behind those that a stopped peer has not read. */
  if (!peer_table_is_backed_up(&shared->table, peer))
    control_send(shared, peer, &control);
}

/* With `patience`, a peer that has only just been probed is not called silent. */
static struct probe_reply lead_from(const struct comm_context *context, int peer, int64_t patience,
                                    int64_t now) {
  const struct watchdog_probe *inquiry = inquiry_with(context->shared, peer);
  struct probe_reply lead = {.rank = peer};
  int64_t asked_at = inquiry ? inquiry->unanswered_since : 0;
  if (asked_at && now - asked_at >= (inquiry->lead.state ? ANSWER_TIME : patience)) {
    lead.state = LEAD_SILENT;
    history_last_known(context, peer, lead.last_call);
  } else if (inquiry && inquiry->lead.state) {
    lead = inquiry->lead;
  }
  return lead;
}

/* ---- Answering ---- */

static bool is_waiting(const struct request *request, int64_t now) {
  return request && request->started && request->stalled_since &&
         now - request->stalled_since >= WAITING_TIME && request_waiting(request) >= WAITING_TIMED;
}

/* The peer that the context's collectives are waiting for; or -1. */
static int awaited_by(const struct comm_context *context, int64_t now) {
  const struct executor *executor = context ? &context->executor : NULL;
  bool waits = executor && executor->round &&
               is_waiting(LIST_FIRST(&executor->queue, struct request, link), now);
  return waits ? executor->stepper.awaited : -1;
}

/* Who keeps this rank from going on: in that context, or else anywhere in its family. */
static int blocker_of(const struct comm_context *context, int64_t now) {
  struct comm_shared *shared = context->shared;
  int peer = awaited_by(context, now);
  if (peer < 0)
    peer = awaited_by(&shared->parent, now);
  LIST_FOR_EACH(struct request, request, &shared->p2p.requests, message.member) {
    if (peer < 0 && is_waiting(request, now))
      peer = request->message.args.peer;
  }
  for (int rank = 0; peer < 0 && rank < shared->parent.size; rank++)
    peer = awaited_by(shared->pairs[rank], now);
  return peer;
}

static void tell(struct watchdog_probe *inquiry, int asker, int64_t now) {
  const struct comm_context *context = inquiry->asked_about;
  int blocker = blocker_of(context, now);
  struct control_message control = control_of_kind(CONTROL_LEAD, false);
  struct probe_reply *lead = &control.lead;
  if (blocker >= 0)
    *lead = lead_from(context, blocker, ANSWER_TIME, now);
  if (!lead->state || lead->rank == asker) {
    *lead = (struct probe_reply){context->shared->parent.rank,
                                 blocker < 0 ? LEAD_BEHIND : LEAD_WAITING, ""};
    history_last_call(context, lead->last_call);
  }
  /* Ranks that wait in a circle would pass their names round it for ever. */
  bool is_news = lead->state != inquiry->told_state ||
                 (lead->rank != inquiry->told_rank && lead->state != LEAD_WAITING);
  inquiry->told_rank = lead->rank;
  inquiry->told_state = lead->state;
  if (is_news)
    control_send(context->shared, asker, &control);
}

static void tell_askers(struct comm_shared *shared, int64_t now) {
  shared->askers_told_at = now;
  for (int peer = 0; shared->inquiries && peer < shared->parent.size; peer++) {
    struct watchdog_probe *inquiry = &shared->inquiries[peer];
    if (inquiry->asked_about && now - inquiry->asked_at < 2 * PROBE_INTERVAL)
      tell(inquiry, peer, now);
  }
}

void watchdog_on_probe(struct comm_context *context, int peer) {
  struct watchdog_probe *inquiry = inquiry_with(context->shared, peer);
  if (!inquiry)
    return;
  inquiry->asked_about = context;
  inquiry->asked_at = clock_now();
  inquiry->told_state = LEAD_NONE;
  tell(inquiry, peer, inquiry->asked_at);
}

void watchdog_on_lead(struct comm_shared *shared, int peer, const struct probe_reply *lead) {
  struct watchdog_probe *inquiry = inquiry_with(shared, peer);
  if (!inquiry || lead->rank < 0 || lead->rank >= shared->parent.size || lead->state > LEAD_SILENT)
    return;
  inquiry->unanswered_since = 0;
  inquiry->lead = *lead;
  inquiry->lead.last_call[CALL_TEXT_SIZE - 1] = '\0';
  tell_askers(shared, clock_now());
}

/* ---- Deadlines ---- */

/* `what` comes before the time since `start`. */
static void describe(const struct request *request, int peer, const char *what, int64_t start,
                     int64_t now, struct error *error) {
  static const char *const findings[] = {
      [LEAD_NONE] = "",
      [LEAD_WAITING] = ", which is itself waiting; its last call was ",
      [LEAD_BEHIND] = ", which is behind; its last call was ",
      [LEAD_SILENT] =
          ", which does not answer and may be stopped or cut off; its last known call was ",
  };
  struct probe_reply lead = {.rank = peer};
  if (peer != ECCL_ANY_SOURCE)
    lead = lead_from(request->context, peer, 0, now);
  char call[CALL_TEXT_SIZE];
  char who[PEER_TEXT_SIZE];
  int64_t tenths = (now - start) / (100 * MILLISECOND);
  error_describe(error, ecclTimeout, "%s: %s %g s, waiting for %s%s%s",
                 history_request_text(request, call), what, (double)tenths / 10,
                 comm_shared_peer_text(request->context->shared, lead.rank, who),
                 findings[lead.state], lead.last_call);
}

/* When the time began that counts towards the timeout. */
static int64_t timed_since(const struct request *request) {
  return request->awaited_since > request->stalled_since ? request->awaited_since
                                                         : request->stalled_since;
}

static int64_t deadline_of(const struct request *request) {
  return request->awaited_since ? clock_deadline(timed_since(request), request_timeout_ms(request))
                                : NEVER;
}

/* Just after a short timeout, the leads may not yet have come through all ranks in between. */
static bool awaits_leads(const struct request *request, int peer, int64_t deadline, int64_t now) {
  int64_t grace = clock_earlier(GRACE_TIME, (deadline - timed_since(request)) / 2);
  return peer != ECCL_ANY_SOURCE && now < deadline + grace &&
         lead_from(request->context, peer, ANSWER_TIME, now).state <= LEAD_WAITING;
}

void fault_probe(const struct request *request, int peer, int64_t *next_probe, int64_t now) {
  /* A short timeout still leaves time for the leads to come in. After a failure, the peer may have
   * failed before there was a link to say so on. */
  int64_t span = deadline_of(request) - timed_since(request);
  int64_t delay = request->context->has_failed_peer ? 0 : clock_earlier(PROBE_AFTER, span / 8);
  int64_t interval = clock_earlier(PROBE_INTERVAL, span / 4);
  if (now - request->stalled_since >= delay &&
      (now >= *next_probe || *next_probe - now > interval)) {
    *next_probe = now + interval;
    probe(request, peer, now);
  }
}

static bool has_failed_elsewhere(const struct request *request) {
  const struct comm_context *context = request->context;
  return request->kind == REQUEST_COLLECTIVE && context->has_failed_collective &&
         (int32_t)(request->call.signature.sequence - context->failed_collective) >= 0;
}

void fault_inspect(struct request *request, int peer, int64_t *next_probe, int64_t now) {
  struct comm_context *context = request->context;
  if (!request->stalled_since)
    request->stalled_since = now;
  if (request_waiting(request) != WAITING_UNTIMED)
    request->awaited_since = 0;
  else if (!request->awaited_since)
    request->awaited_since = now;
  int64_t stalled = now - request->stalled_since;
  if (has_failed_elsewhere(request) && stalled >= LAST_DATA_TIME) {
    struct error cause = fault_pending_error(context);
    fault_raise_sparing_peers(context, &cause);
    return;
  }
  int64_t deadline = deadline_of(request);
  struct error error;
  if (now >= deadline && !awaits_leads(request, peer, deadline, now)) {
    describe(request, peer, "timed out after", timed_since(request), now, &error);
    error_describe(&error, ecclTimeout, "%s (reported by rank %d)", error.text,
                   context->shared->parent.rank);
    fault_raise(context, &error);
    return;
  }
  if (stalled >= failure_warning_time && !request->warned) {
    request->warned = true;
    describe(request, peer, "no progress for", request->stalled_since, now, &error);
    LOG(LOG_WARN, "rank %d: %s", context->shared->parent.rank, error.text);
  }
  if (peer != ECCL_ANY_SOURCE)
    fault_probe(request, peer, next_probe, now);
  if (context->shared->askers_told_at != now)
    tell_askers(context->shared, now);
}
