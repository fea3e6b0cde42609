#include "fault/detector.h"

#include "core/progress.h"
#include "core/waiter.h"
#include "fault/fault.h"
#include "fault/state.h"
#include "transport/liveness.h"

/* A rank that ends without a goodbye, as after _exit, may have sent all that its peers still need.
 * Calls that need more fail at once, but queries report the death only after this time. */
#define GRACE_PERIOD (300 * MILLISECOND)

/* Once one host is lost, the job has waited long enough. Further hosts get only this long to
 * answer, and this many are asked at a time. */
#define FURTHER_HOST_TIMEOUT (3 * SECOND)
#define HOSTS_AT_ONCE 16

static const struct task_operations detector_operations;

bool detector_is_listed(const struct comm_shared *shared, int rank) {
  return fault_is_listed(shared, rank);
}

bool detector_is_lost(const struct comm_shared *shared, int rank) {
  return fault_is_lost(shared, rank);
}

bool detector_is_cut_off(const struct comm_shared *shared, int peer) {
  enum peer_status status = comm_shared_peer_status(shared, peer);
  return status != PEER_PRESENT && !peer_status_is_final(status) && !fault_is_listed(shared, peer);
}

void detector_on_disconnected(struct comm_shared *shared, int peer) {
  struct error error;
  fault_describe_peer(shared, peer, &error);
  fault_raise(&shared->parent, &error);
  if (shared->pairs[peer])
    fault_raise(shared->pairs[peer], &error);
}

/* ---- Spreading the list of the dead ---- */

static struct control_message news_of(const struct comm_shared *shared, int rank, int reporter) {
  struct control_message message =
      control_message(fault_is_lost(shared, rank) ? CONTROL_HOST_LOST : CONTROL_DIED, false);
  message.died.rank = rank;
  message.died.reporter = reporter;
  return message;
}

/* For a rank that has just been listed. */
static void announce(struct comm_shared *shared, int rank, int reporter) {
  struct fault *fault = shared->fault;
  if (fault->first_dead < 0) {
    fault->first_dead = rank;
    fault->deaths_are_secondary = fault_has_failed_peer(&shared->parent);
    task_init(&fault->detector, &detector_operations, shared);
  }
  struct control_message message = news_of(shared, rank, reporter);
  control_flood(&shared->parent, &message);
  if (!task_is_scheduled(&fault->detector))
    fault->grace_since = clock_now();
  task_schedule(&fault->detector);
}

/* Floods the death if it, or its reporter, is new. Without a reporter, pass `dead` twice. */
static void mark_dead(struct comm_shared *shared, int dead, int reporter) {
  uint8_t *states = shared->fault->rank_states;
  if (fault_is_listed(shared, dead) && states[reporter] != RANK_UNKNOWN)
    return;
  if (!fault_is_lost(shared, dead))
    states[dead] = RANK_DEAD;
  if (states[reporter] == RANK_UNKNOWN)
    states[reporter] = RANK_REPORTER;
  announce(shared, dead, reporter);
}

static bool share_host(const struct comm_shared *shared, int a, int b) {
  return shared->table.infos[a].host.network == shared->table.infos[b].host.network;
}

void detector_declare_lost(struct comm_shared *shared, int peer) {
  int first = -1;
  for (int rank = shared->parent.size; rank-- > 0;) {
    if (share_host(shared, rank, peer) && !fault_is_listed(shared, rank) &&
        !share_host(shared, rank, shared->parent.rank) &&
        comm_shared_peer_status(shared, rank) != PEER_LEFT) {
      shared->fault->rank_states[rank] = RANK_LOST;
      first = rank;
    }
  }
  if (first < 0)
    return;
  shared->fault->has_lost_host = true;
  announce(shared, first, first);
}

/* Both sides of a partition take the other for lost, and neither must believe the other later. */
void detector_on_host_lost(struct comm_shared *shared, int lost, int sender) {
  if (!fault_is_lost(shared, sender))
    detector_declare_lost(shared, lost);
}

/* Each new reporter costs a flood, so only the dead rank's neighbours name themselves. */
void detector_declare_dead(struct comm_shared *shared, int peer) {
  mark_dead(shared, peer, rank_is_own_neighbour(shared, peer) ? shared->parent.rank : peer);
}

void detector_on_died(struct comm_shared *shared, int dead, int reporter) {
  mark_dead(shared, dead, reporter);
  detector_declare_dead(shared, dead);
}

void detector_note_exits(struct comm_shared *shared) {
  if (shared->fault->has_exits)
    return;
  shared->fault->has_exits = true;
  struct control_message message = control_message(CONTROL_EXITS, false);
  control_flood(&shared->parent, &message);
}

void detector_tell_deaths(struct comm_shared *shared, int peer) {
  if (shared->fault->has_exits) {
    struct control_message message = control_message(CONTROL_EXITS, false);
    control_send(shared, peer, &message);
  }
  /* The first death goes first, since the peer blames the first that it hears of. */
  int first = shared->fault->first_dead;
  for (int i = 0; first >= 0 && i < shared->parent.size; i++) {
    int rank = (first + i) % shared->parent.size;
    if (fault_is_listed(shared, rank)) {
      struct control_message message = news_of(shared, rank, rank);
      control_send(shared, peer, &message);
    }
  }
}

/* ---- Closing the gaps in the ring ----
 *
 * When consecutive ranks die together, as on a host that fails, only the outermost two had a living
 * neighbour. The survivors find the others by connecting to rank after rank until one answers. */

/* A reporter that has ended has died in its turn, unless ranks have begun to exit normally. Then it
 * may be one of those, and is taken for the far side of the gap. */
static bool is_in_gap(const struct comm_shared *shared, int rank) {
  enum rank_state state = shared->fault->rank_states[rank];
  if (state == RANK_REPORTER && shared->fault->has_exits)
    return false;
  enum peer_status status = comm_shared_peer_status(shared, rank);
  return state >= RANK_LOST || status == PEER_ENDED || status == PEER_UNREACHABLE;
}

static int rank_beyond_gap(const struct comm_shared *shared, int direction) {
  int own = shared->parent.rank;
  int rank = rank_neighbour(shared, own, direction);
  while (rank != own && is_in_gap(shared, rank))
    rank = rank_neighbour(shared, rank, direction);
  return rank;
}

/* The ranks from `rank` on may be on further hosts that are lost. */
static void ask_further_hosts(struct comm_shared *shared, int rank, int direction) {
  int64_t timeout =
      clock_earlier(FURTHER_HOST_TIMEOUT, clock_deadline(0, shared->table.host_timeout_ms));
  int own = shared->parent.rank;
  for (int hosts = 0, previous = own; rank != own && hosts < HOSTS_AT_ONCE;
       rank = rank_neighbour(shared, rank, direction)) {
    if (share_host(shared, rank, previous) || share_host(shared, rank, own) ||
        fault_is_listed(shared, rank) || comm_shared_peer_status(shared, rank))
      continue;
    hosts++;
    previous = rank;
    if (peer_table_connect(&shared->table, rank) &&
        peer_table_unanswered_time(&shared->table, rank) >= timeout)
      detector_declare_lost(shared, rank);
  }
}

static void connect_across_gap(struct comm_shared *shared, int direction) {
  struct fault *fault = shared->fault;
  int rank = rank_beyond_gap(shared, direction);
  if (comm_shared_peer_status(shared, rank) == PEER_LEFT) {
    detector_note_exits(shared);
    mark_dead(shared, fault->first_dead, rank);
  }
  if (rank == shared->parent.rank || comm_shared_peer_status(shared, rank))
    return;
  peer_table_connect(&shared->table, rank);
  if (peer_table_is_connecting(&shared->table, rank) || comm_shared_peer_status(shared, rank))
    fault->connecting_at = clock_now();
  if (fault->has_lost_host && peer_table_unanswered_time(&shared->table, rank) > GRACE_PERIOD)
    ask_further_hosts(shared, rank, direction);
  /* Earlier floods may have stopped at the gap. */
  int *informed = &fault->informed[direction > 0];
  if (*informed != rank && !rank_is_own_neighbour(shared, rank))
    detector_tell_deaths(shared, rank);
  *informed = rank;
}

static void mark_gap_dead(struct comm_shared *shared, int direction) {
  int own = shared->parent.rank;
  int end = rank_beyond_gap(shared, direction);
  for (int rank = own; (rank = rank_neighbour(shared, rank, direction)) != end;)
    if (!detector_is_cut_off(shared, rank))
      mark_dead(shared, rank, own);
}

static bool advance(struct task *task) {
  connect_across_gap(task->shared, -1);
  connect_across_gap(task->shared, 1);
  return false;
}

static void report_death(struct comm_context *context, int dead) {
  if (fault_has_failed_peer(context))
    return;
  struct error error;
  fault_describe_peer(context->shared, dead, &error);
  fault_note_failed_peer(context, &error);
}

/* After the grace period, makes the deaths known to queries and to calls that wait. */
static void inspect(struct task *task, int64_t now) {
  struct comm_shared *shared = task->shared;
  struct fault *fault = shared->fault;
  if (now - fault->grace_since < GRACE_PERIOD)
    return;
  report_death(&shared->parent, fault->first_dead);
  advance(task);
  if (now - fault->connecting_at >= GRACE_PERIOD) {
    /* This comes first, so that a further death schedules the task again. */
    task_unschedule(task);
    mark_gap_dead(shared, -1);
    mark_gap_dead(shared, 1);
  }
  for (int peer = 0; peer < shared->parent.size; peer++) {
    if (!fault_is_listed(shared, peer))
      continue;
    liveness_peer_failed(&shared->table, peer,
                         fault_is_lost(shared, peer) ? PEER_HOST_LOST : PEER_ENDED);
    if (shared->pairs[peer])
      report_death(shared->pairs[peer], peer);
  }
}

static const struct task_operations detector_operations = {.advance = advance, .inspect = inspect};

/* ---- Starting and stopping ---- */

static void await_neighbour(struct comm_shared *shared, int peer) {
  struct comm_context *parent = &shared->parent;
  int64_t deadline = clock_deadline(clock_now(), parent->timeout_ms);
  struct idle_timer timer = {0};
  while (!parent->error.result && peer_table_is_connecting(&shared->table, peer)) {
    if (clock_now() >= deadline) {
      struct error error;
      char who[PEER_TEXT_SIZE];
      error_describe(&error, ecclTimeout, "timed out connecting to %s",
                     comm_shared_peer_text(shared, peer, who));
      fault_raise(parent, &error);
    }
    progress_short_sleep(parent, &timer);
  }
  /* No rank returns from creating the communicator before these connections are open. So a
   * neighbour that has already ended cannot have exited normally. */
  enum peer_status status = comm_shared_peer_status(shared, peer);
  if (status == PEER_ENDED)
    detector_declare_dead(shared, peer);
  else if (status == PEER_UNREACHABLE)
    detector_on_disconnected(shared, peer);
}

ecclResult_t detector_connect(struct comm_shared *shared, struct error *error) {
  const struct comm_context *parent = &shared->parent;
  int next = rank_neighbour(shared, parent->rank, 1);
  int previous = rank_neighbour(shared, parent->rank, -1);
  if (parent->size > 1) {
    peer_table_connect(&shared->table, next);
    peer_table_connect(&shared->table, previous);
    await_neighbour(shared, next);
    await_neighbour(shared, previous);
  }
  progress_hand_over();
  ecclResult_t result = parent->error.result;
  if (result != ecclSystemError && result != ecclTimeout && !fault_was_cancelled_here(parent))
    return ecclSuccess;
  *error = parent->error;
  return result;
}

void detector_stop(struct comm_shared *shared) {
  task_unschedule(&shared->fault->detector);
}
