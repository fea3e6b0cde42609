#include "fault/watchdog.h"

#include "core/order.h"
#include "core/progress.h"
#include "fault/fault.h"
#include "fault/state.h"

#include <stdlib.h>

#define PROBE_AFTER (200 * MILLISECOND)
#define PROBE_INTERVAL SECOND
/* A process that is running replies at once, from its progress thread. */
#define REPLY_TIME (100 * MILLISECOND)
/* A request that has made no progress for this long counts as waiting. */
#define WAITING_TIME (15 * MILLISECOND)
/* How far a timeout may be overrun in order to name the right rank. */
#define OVERRUN_TIME (300 * MILLISECOND)
/* How long a collective that has failed on another rank may still wait here for its data. */
#define LAST_DATA_TIME (100 * MILLISECOND)

int64_t watchdog_warning_time = WARNING_TIME;

/* What is known of the rank that a probe reply names. */
enum blocker_state { BLOCKER_UNKNOWN, BLOCKER_WAITING, BLOCKER_BEHIND, BLOCKER_SILENT };

struct watchdog_peer {
  /* This rank's probes of the peer. */
  int64_t next_message_probe;
  int64_t unanswered_since;
  struct probe_reply reply;
  /* The peer's last probe of this rank, and this rank's last reply. */
  struct comm_context *probed_context;
  int64_t probed_at;
  int replied_rank;
  enum blocker_state replied_state;
};

/* NULL if memory ran out. Timeouts still work then, but only name the direct peer. */
static struct watchdog_peer *peer_at(struct comm_shared *shared, int peer) {
  struct watchdog_peer **peers = &shared->fault->watchdog_peers;
  if (!*peers)
    *peers = calloc((size_t)shared->parent.size, sizeof **peers);
  return *peers ? &(*peers)[peer] : NULL;
}

/* Who holds up a wait for `peer`. A peer that has never replied counts as silent once its probe is
 * `first_reply_time` old. */
static struct probe_reply blocker_behind(const struct comm_context *context, int peer,
                                         int64_t first_reply_time, int64_t now) {
  const struct watchdog_peer *probed = peer_at(context->shared, peer);
  struct probe_reply blocker = {.rank = peer};
  if (!probed)
    return blocker;
  int64_t reply_time = probed->reply.state ? REPLY_TIME : first_reply_time;
  if (probed->unanswered_since && now - probed->unanswered_since >= reply_time) {
    blocker.state = BLOCKER_SILENT;
    history_last_call_of(context, peer, blocker.last_call);
    return blocker;
  }
  return probed->reply.state ? probed->reply : blocker;
}

/* ---- Replying to probes ---- */

/* The peer that the request has been waiting for; or a negative number. `request` may be NULL. */
static int awaited_by(const struct request *request, int64_t now) {
  bool is_waiting = request && request->started && request->stalled_since &&
                    now - request->stalled_since >= WAITING_TIME &&
                    request_waiting(request) >= WAITING_TIMED;
  return is_waiting ? request->peer : -1;
}

static int awaited_by_messages(const struct comm_shared *shared, int64_t now) {
  struct fault *fault = shared->fault;
  if (!messages_may_be_scanned(shared, &fault->next_message_scan))
    return fault->awaited_by_message;
  fault->awaited_by_message = -1;
  LIST_FOR_EACH(struct request, message, &shared->messages, link) {
    if ((fault->awaited_by_message = awaited_by(message, now)) >= 0)
      break;
  }
  return fault->awaited_by_message;
}

/* The peer that this rank waits for: in that context, or else anywhere in its communicator. */
static int awaited_peer(const struct comm_context *context, int64_t now) {
  const struct comm_shared *shared = context->shared;
  int peer = awaited_by(order_first(context), now);
  if (peer < 0)
    peer = awaited_by(order_first(&shared->parent), now);
  if (peer < 0)
    peer = awaited_by_messages(shared, now);
  for (int rank = 0; peer < 0 && rank < shared->parent.size; rank++)
    if (shared->pairs[rank])
      peer = awaited_by(order_first(shared->pairs[rank]), now);
  return peer;
}

/* `awaited` is from awaited_peer. Sends nothing if the prober already has this reply. */
static void reply_to(struct watchdog_peer *prober, int prober_rank, int awaited,
                     const struct probe_reply *blocker) {
  const struct comm_context *context = prober->probed_context;
  bool names_itself = blocker->state == BLOCKER_UNKNOWN || blocker->rank == prober_rank;
  enum blocker_state own_state = awaited < 0 ? BLOCKER_BEHIND : BLOCKER_WAITING;
  enum blocker_state state = names_itself ? own_state : blocker->state;
  int rank = names_itself ? context->shared->parent.rank : blocker->rank;
  /* Another waiting rank is no news, or ranks in a deadlock would pass their names round for ever.
   */
  bool is_news =
      state != prober->replied_state || (rank != prober->replied_rank && state != BLOCKER_WAITING);
  prober->replied_rank = rank;
  prober->replied_state = state;
  if (!is_news)
    return;
  struct control_message message = control_message(CONTROL_PROBE_REPLY, false);
  message.reply = names_itself ? (struct probe_reply){.rank = rank, .state = state} : *blocker;
  if (names_itself)
    history_last_call(context, message.reply.last_call);
  control_send(context->shared, prober_rank, &message);
}

/* Returns the peer that this rank waits for, or a negative number, and finds who holds that up. */
static int find_blocker(const struct comm_context *context, int64_t now,
                        struct probe_reply *blocker) {
  int awaited = awaited_peer(context, now);
  *blocker =
      awaited < 0 ? (struct probe_reply){0} : blocker_behind(context, awaited, REPLY_TIME, now);
  return awaited;
}

/* Every peer may be probing, so the blocker is looked for only once for all in the same context. */
static void update_probers(struct comm_shared *shared, int64_t now) {
  struct fault *fault = shared->fault;
  const struct comm_context *context = NULL;
  struct probe_reply blocker = {0};
  int awaited = -1;
  fault->replied_at = now;
  for (int peer = 0; fault->watchdog_peers && peer < shared->parent.size; peer++) {
    struct watchdog_peer *prober = &fault->watchdog_peers[peer];
    if (!prober->probed_context || now - prober->probed_at >= 2 * PROBE_INTERVAL)
      continue;
    if (prober->probed_context != context)
      awaited = find_blocker(context = prober->probed_context, now, &blocker);
    reply_to(prober, peer, awaited, &blocker);
  }
}

void watchdog_on_probe(struct comm_context *context, int peer) {
  struct watchdog_peer *prober = peer_at(context->shared, peer);
  if (!prober)
    return;
  prober->probed_context = context;
  prober->probed_at = clock_now();
  prober->replied_state = BLOCKER_UNKNOWN;
  struct probe_reply blocker;
  int awaited = find_blocker(context, prober->probed_at, &blocker);
  reply_to(prober, peer, awaited, &blocker);
}

void watchdog_on_reply(struct comm_shared *shared, int peer, const struct probe_reply *reply) {
  struct watchdog_peer *probed = peer_at(shared, peer);
  if (!probed || reply->rank < 0 || reply->rank >= shared->parent.size ||
      reply->state > BLOCKER_SILENT)
    return;
  probed->unanswered_since = 0;
  probed->reply = *reply;
  probed->reply.last_call[CALL_TEXT_SIZE - 1] = '\0';
  update_probers(shared, clock_now());
}

/* ---- Probing ---- */

/* Only time counts towards the timeout in which the request was both stalled and waited for. */
static int64_t timed_since(const struct request *request) {
  return request->awaited_since > request->stalled_since ? request->awaited_since
                                                         : request->stalled_since;
}

static int64_t deadline_of(const struct request *request) {
  return request->awaited_since ? clock_deadline(timed_since(request), request_timeout_ms(request))
                                : NEVER;
}

/* If every rank probed all its peers every second, a busy host would do little else. */
static int64_t probe_slowdown(const struct request *request) {
  enum { PEERS_AT_FULL_RATE = 8, MOST = 32 };
  const struct comm_shared *shared = request->context->shared;
  size_t peers = size_min((size_t)shared->outstanding, (size_t)shared->parent.size - 1);
  if (request->kind == REQUEST_COLLECTIVE || peers <= PEERS_AT_FULL_RATE)
    return 1;
  return (int64_t)size_min(peers / PEERS_AT_FULL_RATE, MOST);
}

void watchdog_probe(const struct request *request, int peer, int64_t now) {
  struct comm_context *context = request->context;
  /* A short timeout must still leave time for the replies. After a failure the first probe goes at
   * once, since the peer may have failed before it had a connection to say so on. */
  int64_t timeout = deadline_of(request) - timed_since(request);
  int64_t slowdown = probe_slowdown(request);
  int64_t delay =
      fault_has_failed_peer(context) ? 0 : clock_earlier(slowdown * PROBE_AFTER, timeout / 8);
  int64_t interval = clock_earlier(slowdown * PROBE_INTERVAL, timeout / 4);
  if (now - request->stalled_since < delay)
    return;
  struct watchdog_peer *probed = peer_at(context->shared, peer);
  bool is_collective = request->kind == REQUEST_COLLECTIVE;
  int64_t *next_probe =
      is_collective || !probed ? &context->fault->next_probe : &probed->next_message_probe;
  if (now < *next_probe && *next_probe - now <= interval)
    return;
  *next_probe = now + interval;

  struct control_message message = control_message(CONTROL_PROBE, context->is_pair);
  message.probe.is_collective = is_collective;
  if (is_collective)
    message.probe.call = request->call.signature;
  if (probed && !probed->unanswered_since)
    probed->unanswered_since = now;
  /* Further probes would only pile up behind those that a stopped peer has not read. */
  if (!peer_table_is_backed_up(&context->shared->table, peer))
    control_send(context->shared, peer, &message);
}

/* ---- Warnings and timeouts ---- */

/* The text reads "CALL: `what` N s, waiting for RANK ...", where N is the time since `start`. */
static void describe_stall(const struct request *request, const char *what, int64_t start,
                           int64_t now, struct error *error) {
  static const char *const findings[] = {
      [BLOCKER_UNKNOWN] = "",
      [BLOCKER_WAITING] = ", which is itself waiting; its last call was ",
      [BLOCKER_BEHIND] = ", which is behind; its last call was ",
      [BLOCKER_SILENT] =
          ", which does not answer and may be stopped or cut off; its last known call was ",
  };
  struct probe_reply blocker = {.rank = request->peer};
  if (request->peer != ECCL_ANY_SOURCE)
    blocker = blocker_behind(request->context, request->peer, 0, now);
  char call[CALL_TEXT_SIZE];
  char who[PEER_TEXT_SIZE];
  int64_t tenths = (now - start) / (100 * MILLISECOND);
  error_describe(error, ecclTimeout, "%s: %s %g s, waiting for %s%s%s",
                 history_request_text(request, call), what, (double)tenths / 10,
                 comm_shared_peer_text(request->context->shared, blocker.rank, who),
                 findings[blocker.state], blocker.last_call);
  const struct request *queued =
      request->kind == REQUEST_COLLECTIVE ? NULL : history_queued_behind(request);
  if (queued)
    error_describe(
        error, ecclTimeout,
        "%s; this rank's %s has not started, since it is queued behind this call on one stream",
        error->text, history_request_text(queued, call));
}

/* Returns 1 if the request, which may be NULL, is well on its way to a warning, and then spares it
 * one of its own. */
static int include_in_warning(struct request *request, int64_t now) {
  if (!request || !request->started || request->has_warned || !request->stalled_since ||
      now - request->stalled_since < watchdog_warning_time / 2)
    return 0;
  request->has_warned = true;
  return 1;
}

/* Calls that stall together mostly have one cause, so the process gives one warning for all. */
static void warn(struct request *request, int64_t now) {
  int others = 0;
  request->has_warned = true;
  LIST_FOR_EACH(struct comm_shared, shared, progress_comms(), link) {
    others += include_in_warning(order_first(&shared->parent), now);
    for (int rank = 0; rank < shared->parent.size; rank++)
      if (shared->pairs[rank])
        others += include_in_warning(order_first(shared->pairs[rank]), now);
    LIST_FOR_EACH(struct request, message, &shared->messages, link) {
      others += include_in_warning(message, now);
    }
  }
  struct error error;
  describe_stall(request, "no progress for", request->stalled_since, now, &error);
  if (others)
    error_describe(&error, ecclTimeout, "%s (%d calls of this process have stalled)", error.text,
                   others + 1);
  LOG(LOG_WARN, "rank %d: %s", request->context->shared->parent.rank, error.text);
}

/* Just after a short timeout, the replies may not yet have come through all ranks in between. */
static bool awaits_better_reply(const struct request *request, int64_t deadline, int64_t now) {
  int64_t overrun = clock_earlier(OVERRUN_TIME, (deadline - timed_since(request)) / 2);
  return request->peer != ECCL_ANY_SOURCE && now < deadline + overrun &&
         blocker_behind(request->context, request->peer, REPLY_TIME, now).state <= BLOCKER_WAITING;
}

static bool has_failed_on_another_rank(const struct request *request) {
  const struct context_fault *fault = request->context->fault;
  return request->kind == REQUEST_COLLECTIVE && fault->has_failed_collective &&
         order_compare(request->call.signature.sequence, fault->failed_collective) >= 0;
}

void watchdog_inspect(struct request *request, int64_t now) {
  assert(request->started);
  struct comm_context *context = request->context;
  struct comm_shared *shared = context->shared;
  if (!request->stalled_since)
    request->stalled_since = now;
  if (request_waiting(request) != WAITING_UNTIMED)
    request->awaited_since = 0;
  else if (!request->awaited_since)
    request->awaited_since = now;

  int64_t stalled = now - request->stalled_since;
  int64_t deadline = deadline_of(request);
  struct error error;
  if (has_failed_on_another_rank(request) && stalled >= LAST_DATA_TIME) {
    error = fault_pending_error(context);
    fault_raise_sparing_peers(context, &error);
    return;
  }
  if (now >= deadline && !awaits_better_reply(request, deadline, now)) {
    describe_stall(request, "timed out after", timed_since(request), now, &error);
    error_describe(&error, ecclTimeout, "%s (reported by rank %d)", error.text,
                   shared->parent.rank);
    fault_raise(context, &error);
    return;
  }
  if (stalled >= watchdog_warning_time && !request->has_warned)
    warn(request, now);
  if (request->peer != ECCL_ANY_SOURCE)
    watchdog_probe(request, request->peer, now);
  if (shared->fault->replied_at != now)
    update_probers(shared, now);
}
