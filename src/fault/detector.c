/* Ranks that are gone. Each rank keeps links to its living neighbours round the ring, so some rank
 * sees every death, and the news can reach all. */
#include "fault/control.h"
#include "p2p/unmatched.h"
#include "transport/liveness.h"

/* A rank that ends without a goodbye, as _exit does, may have sent all that its peers still need.
 * Calls that do need more fail at once, but queries report its death only after this time. */
#define MOURNING_TIME (300 * MILLISECOND)
/* A peer may have left only because it heard of a failure first. That news is then on its way. */
#define NEWS_TIME (150 * MILLISECOND)
/* How long a call waits to learn whether a lost connection was a death. A stopped peer never tells.
 */
#define REDIAL_TIME (700 * MILLISECOND)

static enum absence absence_of(const struct family *family, int peer) {
  return family->mailbox.peers[peer].absence;
}

static bool is_dead(const struct family *family, int peer) {
  return family->departures.fates[peer] == FATE_DEAD;
}

/* Whether the peer is absent for a fault of the network, so that it may not know. */
static bool is_cut_off(const struct family *family, int peer) {
  enum absence absence = absence_of(family, peer);
  return absence && !absence_is_final(absence) && !is_dead(family, peer);
}

void departure_describe_finalized(const struct family *family, int rank, struct error *error) {
  char who[PEER_TEXT_SIZE];
  error_describe(
      error, ecclRemoteError,
      "%s has left: it finalized or is destroying the communicator, without a matching call",
      family_peer_text(family, rank, who));
}

static void describe_absence(const struct family *family, int peer, struct error *error) {
  char text[PEER_TEXT_SIZE];
  const char *who = family_peer_text(family, peer, text);
  enum absence absence = absence_of(family, peer);
  int rank = family->parent.rank;
  if (absence == ABSENCE_LEFT)
    error_describe(error, ecclRemoteError, "%s has left: it destroyed the communicator or exited",
                   who);
  else if (is_dead(family, peer))
    error_describe(error, ecclRemoteError, "%s died", who);
  else if (absence == ABSENCE_ENDED)
    error_describe(error, ecclRemoteError, "%s has left or died: nothing listens for it", who);
  else if (absence == ABSENCE_UNREACHABLE)
    error_describe(error, ecclRemoteError,
                   "%s cannot be reached from rank %d: the network is in the way, or its host is "
                   "down (see ECCL_SOCKET_IFNAME)",
                   who, rank);
  else if (absence)
    error_describe(error, ecclRemoteError,
                   "the connection broke between rank %d and %s, which is not known to have died",
                   rank, who);
  else
    departure_describe_finalized(family, peer, error);
}

void departure_describe_death(const struct family *family, struct error *error) {
  describe_absence(family, family->departures.first_dead, error);
}

/* After a death, the absence of any other rank may only mean that it gave up first. */
static void describe_call(const struct request *request, int peer, struct error *error) {
  const struct family *family = request->context->family;
  int first_dead = family->departures.first_dead;
  bool blames_peer = request->context->is_pair || first_dead < 0 || is_cut_off(family, peer);
  char call[CALL_TEXT_SIZE];
  char who[PEER_TEXT_SIZE];
  describe_absence(family, blames_peer ? peer : first_dead, error);
  error_describe(error, ecclRemoteError, "%s: %s", history_request_text(request, call),
                 error->text);
  if (!blames_peer && peer != first_dead && is_dead(family, peer))
    error_describe(error, ecclRemoteError, "%s; %s is gone too", error->text,
                   family_peer_text(family, peer, who));
}

/* ---- Calls that need an absent rank ---- */

static bool awaits_cause(const struct context *context, int peer) {
  const struct family *family = context->family;
  const struct peer *absent = &family->mailbox.peers[peer];
  if (!absent->absence || is_dead(family, peer))
    return false;
  int64_t waited = clock_now() - absent->absent_since;
  if (absent->absence == ABSENCE_LOST)
    return waited < REDIAL_TIME;
  bool has_news = context->has_failed_peer || family->departures.first_dead >= 0;
  return (context->is_pair || !has_news) && waited < NEWS_TIME;
}

/* A request that fails while it is waited for fails all others of its context. So one that nobody
 * waits for is left pending, and a finalize or destroy first lets the others finish. */
static bool stays_pending(struct request *request) {
  struct family *family = request->context->family;
  if (request_owner_waiting(request) != WAITING_NONE)
    return false;
  unmatched_strand(request);
  return request_waiting(request) == WAITING_NONE ||
         (family->finalized && family->started > family->post.stranded);
}

void failure_peer_absent(struct request *request, int peer) {
  struct context *context = request->context;
  const struct family *family = context->family;
  if (context->error.result || request->own_error ||
      (peer != ECCL_ANY_SOURCE && awaits_cause(context, peer)))
    return;
  bool is_pending = stays_pending(request);
  if (is_pending && context->pending_error.result)
    return;
  bool has_lost_data = peer != ECCL_ANY_SOURCE && is_cut_off(family, peer);
  bool is_secondary = context->has_failed_peer &&
                      (family->departures.first_dead < 0 || family->departures.follow_failure);
  struct error error;
  if (peer == ECCL_ANY_SOURCE || (is_secondary && !has_lost_data))
    error = failure_pending_error(context);
  else
    describe_call(request, peer, &error);
  if (is_pending)
    failure_note_pending(context, &error, LOG_INFO);
  else if (has_lost_data)
    failure_raise(context, &error);
  else if (request_waiting(request) == WAITING_POLL)
    failure_raise_alone(request, &error);
  else
    failure_raise_sparing_peers(context, &error);
}

void failure_disconnected(struct family *family, int peer) {
  struct error error;
  describe_absence(family, peer, &error);
  failure_raise(&family->parent, &error);
  if (family->pairs[peer])
    failure_raise(family->pairs[peer], &error);
}

/* ---- The news of a death ---- */

static struct notice obituary(int dead, int witness) {
  struct notice notice = notice_of_kind(NOTICE_DIED, false);
  notice.died.rank = dead;
  notice.died.witness = witness;
  return notice;
}

/* A rank that is its own witness has none. */
static void announce(struct family *family, int dead, int witness) {
  struct departures *departures = &family->departures;
  if (is_dead(family, dead) && departures->fates[witness] != FATE_UNKNOWN)
    return;
  departures->fates[dead] = FATE_DEAD;
  if (departures->fates[witness] == FATE_UNKNOWN)
    departures->fates[witness] = FATE_WITNESS;
  if (departures->first_dead < 0) {
    departures->first_dead = dead;
    departures->follow_failure = family->parent.has_failed_peer;
  }
  struct notice notice = obituary(dead, witness);
  notice_spread(&family->parent, &notice);
  if (list_empty(&departures->task.link))
    departures->mourning_since = clock_now();
  task_schedule(&departures->task);
}

/* Each witness costs a flood, so only the neighbours come forward. */
void failure_declare_dead(struct family *family, int peer) {
  announce(family, peer, family_is_neighbour(family, peer) ? family->parent.rank : peer);
}

void departure_on_died(struct family *family, const struct notice *notice) {
  int dead = notice->died.rank;
  int witness = notice->died.witness;
  if (!family_is_peer(family, dead) || witness < 0 || witness >= family->parent.size)
    return;
  announce(family, dead, witness);
  failure_declare_dead(family, dead);
}

void departure_note_leavers(struct family *family) {
  if (family->departures.has_leavers)
    return;
  family->departures.has_leavers = true;
  struct notice notice = notice_of_kind(NOTICE_LEAVERS, false);
  notice_spread(&family->parent, &notice);
}

void departure_tell_deaths(struct family *family, int peer) {
  if (family->departures.has_leavers) {
    struct notice notice = notice_of_kind(NOTICE_LEAVERS, false);
    notice_send(family, peer, &notice);
  }
  int first = family->departures.first_dead;
  for (int i = 0; first >= 0 && i < family->parent.size; i++) {
    int rank = (first + i) % family->parent.size;
    if (is_dead(family, rank)) {
      struct notice notice = obituary(rank, rank);
      notice_send(family, peer, &notice);
    }
  }
}

/* ---- Mourning ---- */

/* Where a whole host's ranks have died, only the outermost had living neighbours. The others are
 * found by dialing on. A witness that has ended has died in its turn, unless ranks have begun to
 * leave: then it may be one of those, and marks the far side of the gap. */
static bool is_in_gap(const struct family *family, int rank) {
  enum fate fate = family->departures.fates[rank];
  if (fate == FATE_WITNESS && family->departures.has_leavers)
    return false;
  enum absence absence = absence_of(family, rank);
  return fate == FATE_DEAD || absence == ABSENCE_ENDED || absence == ABSENCE_UNREACHABLE;
}

/* The first rank beyond the gap on that side. */
static int neighbour(const struct family *family, int direction) {
  int own = family->parent.rank;
  int rank = family_rank_beyond(family, own, direction);
  while (rank != own && is_in_gap(family, rank))
    rank = family_rank_beyond(family, rank, direction);
  return rank;
}

static void reach_across(struct family *family, int direction, int *told) {
  int rank = neighbour(family, direction);
  if (absence_of(family, rank) == ABSENCE_LEFT) {
    departure_note_leavers(family);
    announce(family, family->departures.first_dead, rank);
  }
  if (rank == family->parent.rank || absence_of(family, rank))
    return;
  mailbox_connect(&family->mailbox, rank);
  if (mailbox_is_dialing(&family->mailbox, rank) || absence_of(family, rank))
    family->departures.dialed_at = clock_now();
  /* Earlier news may have got no further than the gap. */
  if (*told != rank && !family_is_neighbour(family, rank))
    departure_tell_deaths(family, rank);
  *told = rank;
}

static bool mend_ring(struct task *task) {
  struct family *family = task->family;
  reach_across(family, -1, &family->departures.told[0]);
  reach_across(family, 1, &family->departures.told[1]);
  return false;
}

static void bury_gap(struct family *family, int direction) {
  int own = family->parent.rank;
  int end = neighbour(family, direction);
  for (int rank = own; (rank = family_rank_beyond(family, rank, direction)) != end;)
    if (!is_cut_off(family, rank))
      announce(family, rank, own);
}

static void report_death(struct context *context, int dead) {
  struct error error;
  if (context->has_failed_peer)
    return;
  describe_absence(context->family, dead, &error);
  failure_note_failed_peer(context, &error);
}

static void mourn(struct task *task, int64_t now) {
  struct family *family = task->family;
  struct departures *departures = &family->departures;
  if (now - departures->mourning_since < MOURNING_TIME)
    return;
  report_death(&family->parent, departures->first_dead);
  mend_ring(task);
  if (now - departures->dialed_at >= MOURNING_TIME) {
    /* First, so that a further death starts the search again. */
    task_retire(task);
    bury_gap(family, -1);
    bury_gap(family, 1);
  }
  for (int peer = 0; peer < family->parent.size; peer++) {
    if (!is_dead(family, peer))
      continue;
    liveness_peer_ended(&family->mailbox, peer);
    if (family->pairs[peer])
      report_death(family->pairs[peer], peer);
  }
}

void departures_init(struct family *family) {
  family->departures = (struct departures){
      .task = {.family = family, .advance = mend_ring, .inspect = mourn},
      .first_dead = -1,
      .told = {-1, -1},
  };
  list_init(&family->departures.task.link);
}
