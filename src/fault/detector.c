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

static enum peer_status status_of(const struct comm_shared *shared, int peer) {
  return shared->table.peers[peer].status;
}

static bool is_dead(const struct comm_shared *shared, int peer) {
  return shared->detector.peer_states[peer] == RANK_DEAD;
}

/* Whether the peer is absent for a fault of the network, so that it may not know. */
static bool is_cut_off(const struct comm_shared *shared, int peer) {
  enum peer_status status = status_of(shared, peer);
  return status && !peer_status_is_final(status) && !is_dead(shared, peer);
}

void detector_describe_finalized(const struct comm_shared *shared, int rank, struct error *error) {
  char who[PEER_TEXT_SIZE];
  error_describe(
      error, ecclRemoteError,
      "%s has left: it finalized or is destroying the communicator, without a matching call",
      comm_shared_peer_text(shared, rank, who));
}

static void describe_peer_status(const struct comm_shared *shared, int peer, struct error *error) {
  char text[PEER_TEXT_SIZE];
  const char *who = comm_shared_peer_text(shared, peer, text);
  enum peer_status status = status_of(shared, peer);
  int rank = shared->parent.rank;
  if (status == PEER_LEFT)
    error_describe(error, ecclRemoteError, "%s has left: it destroyed the communicator or exited",
                   who);
  else if (is_dead(shared, peer))
    error_describe(error, ecclRemoteError, "%s died", who);
  else if (status == PEER_ENDED)
    error_describe(error, ecclRemoteError, "%s has left or died: nothing listens for it", who);
  else if (status == PEER_UNREACHABLE)
    error_describe(error, ecclRemoteError,
                   "%s cannot be reached from rank %d: the network is in the way, or its host is "
                   "down (see ECCL_SOCKET_IFNAME)",
                   who, rank);
  else if (status)
    error_describe(error, ecclRemoteError,
                   "the connection broke between rank %d and %s, which is not known to have died",
                   rank, who);
  else
    detector_describe_finalized(shared, peer, error);
}

void detector_describe_death(const struct comm_shared *shared, struct error *error) {
  describe_peer_status(shared, shared->detector.first_dead, error);
}

/* After a death, the absence of any other rank may only mean that it gave up first. */
static void describe_call(const struct request *request, int peer, struct error *error) {
  const struct comm_shared *shared = request->context->shared;
  int first_dead = shared->detector.first_dead;
  bool blames_peer = request->context->is_pair || first_dead < 0 || is_cut_off(shared, peer);
  char call[CALL_TEXT_SIZE];
  char who[PEER_TEXT_SIZE];
  describe_peer_status(shared, blames_peer ? peer : first_dead, error);
  error_describe(error, ecclRemoteError, "%s: %s", history_request_text(request, call),
                 error->text);
  if (!blames_peer && peer != first_dead && is_dead(shared, peer))
    error_describe(error, ecclRemoteError, "%s; %s is gone too", error->text,
                   comm_shared_peer_text(shared, peer, who));
}

/* ---- Calls that need an absent rank ---- */

static bool awaits_cause(const struct comm_context *context, int peer) {
  const struct comm_shared *shared = context->shared;
  const struct peer *absent = &shared->table.peers[peer];
  if (!absent->status || is_dead(shared, peer))
    return false;
  int64_t waited = clock_now() - absent->status_since;
  if (absent->status == PEER_LOST)
    return waited < REDIAL_TIME;
  bool has_news = context->has_failed_peer || shared->detector.first_dead >= 0;
  return (context->is_pair || !has_news) && waited < NEWS_TIME;
}

/* A request that fails while it is waited for fails all others of its context. So one that nobody
 * waits for is left pending, and a finalize or destroy first lets the others finish. */
static bool stays_pending(struct request *request) {
  struct comm_shared *shared = request->context->shared;
  if (request_owner_waiting(request) != WAITING_NONE)
    return false;
  unmatched_strand(request);
  return request_waiting(request) == WAITING_NONE ||
         (shared->finalized && shared->started > shared->p2p.stranded);
}

void fault_peer_absent(struct request *request, int peer) {
  struct comm_context *context = request->context;
  const struct comm_shared *shared = context->shared;
  if (context->error.result || request->own_error ||
      (peer != ECCL_ANY_SOURCE && awaits_cause(context, peer)))
    return;
  bool is_pending = stays_pending(request);
  if (is_pending && context->pending_error.result)
    return;
  bool has_lost_data = peer != ECCL_ANY_SOURCE && is_cut_off(shared, peer);
  bool is_secondary = context->has_failed_peer &&
                      (shared->detector.first_dead < 0 || shared->detector.follow_failure);
  struct error error;
  if (peer == ECCL_ANY_SOURCE || (is_secondary && !has_lost_data))
    error = fault_pending_error(context);
  else
    describe_call(request, peer, &error);
  if (is_pending)
    fault_note_pending(context, &error, LOG_INFO);
  else if (has_lost_data)
    fault_raise(context, &error);
  else if (request_waiting(request) == WAITING_POLL)
    fault_raise_alone(request, &error);
  else
    fault_raise_sparing_peers(context, &error);
}

void fault_disconnected(struct comm_shared *shared, int peer) {
  struct error error;
  describe_peer_status(shared, peer, &error);
  fault_raise(&shared->parent, &error);
  if (shared->pairs[peer])
    fault_raise(shared->pairs[peer], &error);
}

/* ---- The news of a death ---- */

static struct control_message obituary(int dead, int witness) {
  struct control_message control = control_of_kind(CONTROL_DIED, false);
  control.died.rank = dead;
  control.died.witness = witness;
  return control;
}

/* A rank that is its own witness has none. */
static void announce(struct comm_shared *shared, int dead, int witness) {
  struct detector *detector = &shared->detector;
  if (is_dead(shared, dead) && detector->peer_states[witness] != RANK_UNKNOWN)
    return;
  detector->peer_states[dead] = RANK_DEAD;
  if (detector->peer_states[witness] == RANK_UNKNOWN)
    detector->peer_states[witness] = RANK_REPORTER;
  if (detector->first_dead < 0) {
    detector->first_dead = dead;
    detector->follow_failure = shared->parent.has_failed_peer;
  }
  struct control_message control = obituary(dead, witness);
  control_spread(&shared->parent, &control);
  if (list_empty(&detector->task.link))
    detector->mourning_since = clock_now();
  task_schedule(&detector->task);
}

/* Each witness costs a flood, so only the neighbours come forward. */
void fault_declare_dead(struct comm_shared *shared, int peer) {
  announce(shared, peer, comm_shared_is_neighbour(shared, peer) ? shared->parent.rank : peer);
}

void detector_on_died(struct comm_shared *shared, const struct control_message *control) {
  int dead = control->died.rank;
  int witness = control->died.witness;
  if (!comm_shared_is_peer(shared, dead) || witness < 0 || witness >= shared->parent.size)
    return;
  announce(shared, dead, witness);
  fault_declare_dead(shared, dead);
}

void detector_note_leavers(struct comm_shared *shared) {
  if (shared->detector.has_leavers)
    return;
  shared->detector.has_leavers = true;
  struct control_message control = control_of_kind(CONTROL_LEAVERS, false);
  control_spread(&shared->parent, &control);
}

void detector_tell_deaths(struct comm_shared *shared, int peer) {
  if (shared->detector.has_leavers) {
    struct control_message control = control_of_kind(CONTROL_LEAVERS, false);
    control_send(shared, peer, &control);
  }
  int first = shared->detector.first_dead;
  for (int i = 0; first >= 0 && i < shared->parent.size; i++) {
    int rank = (first + i) % shared->parent.size;
    if (is_dead(shared, rank)) {
      struct control_message control = obituary(rank, rank);
      control_send(shared, peer, &control);
    }
  }
}

/* ---- Mourning ---- */

/* Where a whole host's ranks have died, only the outermost had living neighbours. The others are
 * found by dialing on. A witness that has ended has died in its turn, unless ranks have begun to
 * leave: then it may be one of those, and marks the far side of the gap. */
static bool is_in_gap(const struct comm_shared *shared, int rank) {
  enum fate fate = shared->detector.peer_states[rank];
  if (fate == RANK_REPORTER && shared->detector.has_leavers)
    return false;
  enum peer_status status = status_of(shared, rank);
  return fate == RANK_DEAD || status == PEER_ENDED || status == PEER_UNREACHABLE;
}

/* The first rank beyond the gap on that side. */
static int neighbour(const struct comm_shared *shared, int direction) {
  int own = shared->parent.rank;
  int rank = comm_shared_ring_step(shared, own, direction);
  while (rank != own && is_in_gap(shared, rank))
    rank = comm_shared_ring_step(shared, rank, direction);
  return rank;
}

static void reach_across(struct comm_shared *shared, int direction, int *told) {
  int rank = neighbour(shared, direction);
  if (status_of(shared, rank) == PEER_LEFT) {
    detector_note_leavers(shared);
    announce(shared, shared->detector.first_dead, rank);
  }
  if (rank == shared->parent.rank || status_of(shared, rank))
    return;
  peer_table_connect(&shared->table, rank);
  if (peer_table_is_connecting(&shared->table, rank) || status_of(shared, rank))
    shared->detector.dialed_at = clock_now();
  /* Earlier news may have got no further than the gap. */
  if (*told != rank && !comm_shared_is_neighbour(shared, rank))
    detector_tell_deaths(shared, rank);
  *told = rank;
}

static bool mend_ring(struct task *task) {
  struct comm_shared *shared = task->shared;
  reach_across(shared, -1, &shared->detector.told[0]);
  reach_across(shared, 1, &shared->detector.told[1]);
  return false;
}

static void bury_gap(struct comm_shared *shared, int direction) {
  int own = shared->parent.rank;
  int end = neighbour(shared, direction);
  for (int rank = own; (rank = comm_shared_ring_step(shared, rank, direction)) != end;)
    if (!is_cut_off(shared, rank))
      announce(shared, rank, own);
}

static void report_death(struct comm_context *context, int dead) {
  struct error error;
  if (context->has_failed_peer)
    return;
  describe_peer_status(context->shared, dead, &error);
  fault_note_failed_peer(context, &error);
}

static void mourn(struct task *task, int64_t now) {
  struct comm_shared *shared = task->shared;
  struct detector *detector = &shared->detector;
  if (now - detector->mourning_since < MOURNING_TIME)
    return;
  report_death(&shared->parent, detector->first_dead);
  mend_ring(task);
  if (now - detector->dialed_at >= MOURNING_TIME) {
    /* First, so that a further death starts the search again. */
    task_retire(task);
    bury_gap(shared, -1);
    bury_gap(shared, 1);
  }
  for (int peer = 0; peer < shared->parent.size; peer++) {
    if (!is_dead(shared, peer))
      continue;
    liveness_peer_ended(&shared->table, peer);
    if (shared->pairs[peer])
      report_death(shared->pairs[peer], peer);
  }
}

void detector_init(struct comm_shared *shared) {
  shared->detector = (struct detector){
      .task = {.shared = shared, .advance = mend_ring, .inspect = mourn},
      .first_dead = -1,
      .told = {-1, -1},
  };
  list_init(&shared->detector.task.link);
}
