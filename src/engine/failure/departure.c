/* Ranks that are gone. Each rank keeps links to its living neighbours round the ring, so some rank
 * sees every death, and the news can reach all. */
#include "engine/failure/notice.h"

/* A rank that ends without a goodbye, as _exit does, may have sent all that its peers still need.
 * Calls that do need more fail at once. */
#define MOURNING_TIME (300 * MILLISECOND)
/* A peer may have left only because it heard of a failure first. That news is then on its way. */
#define NEWS_TIME (150 * MILLISECOND)

static enum absence absence_of(const struct family *family, int peer) {
  return family->mailbox.peers[peer].absence;
}

static bool is_dead(const struct family *family, int peer) {
  return family->departures.fates[peer] == FATE_DEAD;
}

static void describe_absence(const struct family *family, int peer, struct error *error) {
  char text[PEER_TEXT_SIZE];
  const char *who = family_peer_text(family, peer, text);
  if (absence_of(family, peer) == ABSENCE_LEFT)
    error_describe(error, ecclRemoteError, "%s has left: it destroyed the communicator or exited",
                   who);
  else if (absence_of(family, peer) == ABSENCE_UNREACHABLE)
    error_describe(error, ecclRemoteError,
                   "%s cannot be reached from rank %d: it has ended, or the network is in the way "
                   "(see ECCL_SOCKET_IFNAME)",
                   who, family->parent.rank);
  else
    error_describe(error, ecclRemoteError, "%s died, or its connection broke", who);
}

/* After a death, the absence of any other rank may only mean that it gave up first. */
static void raise_absence(struct context *context, const char *call, int peer) {
  const struct family *family = context->family;
  int first_dead = family->departures.first_dead;
  int culprit = context->is_pair || first_dead < 0 ? peer : first_dead;
  struct error error;
  char who[PEER_TEXT_SIZE];
  describe_absence(family, culprit, &error);
  if (*call)
    error_describe(&error, ecclRemoteError, "%s: %s", call, error.text);
  if (culprit != peer && is_dead(family, peer))
    error_describe(&error, ecclRemoteError, "%s; %s is gone too", error.text,
                   family_peer_text(family, peer, who));
  failure_raise(context, &error);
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
  if (departures->first_dead < 0)
    departures->first_dead = dead;
  struct notice notice = obituary(dead, witness);
  notice_spread(&family->parent, &notice);
  if (list_empty(&departures->task.link))
    departures->mourning_since = clock_now();
  task_schedule(&departures->task);
}

/* Each witness costs a flood, so only the neighbours come forward. */
void departure_note_death(struct family *family, int peer) {
  announce(family, peer, family_is_neighbour(family, peer) ? family->parent.rank : peer);
}

void departure_on_died(struct family *family, const struct notice *notice) {
  int dead = notice->died.rank;
  int witness = notice->died.witness;
  if (!family_is_peer(family, dead) || witness < 0 || witness >= family->parent.size)
    return;
  announce(family, dead, witness);
  departure_note_death(family, dead);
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

void failure_declare_dead(struct family *family, int peer) {
  departure_note_death(family, peer);
  raise_absence(&family->parent, "", peer);
}

void failure_peer_absent(const struct request *request, int peer) {
  struct context *context = request->context;
  struct departures *departures = &context->family->departures;
  if (context->is_pair ? !is_dead(context->family, peer) : departures->first_dead < 0) {
    int64_t now = clock_now();
    if (!departures->first_missed_at)
      departures->first_missed_at = now;
    if (now - departures->first_missed_at < NEWS_TIME)
      return;
  }
  char call[CALL_TEXT_SIZE];
  raise_absence(context, history_request_text(request, call), peer);
}

/* ---- Mourning ---- */

/* Where a whole host has died, only its outermost ranks had living neighbours. The others are found
 * by dialing on. A witness that cannot be reached has died in its turn, unless ranks have begun to
 * leave: then it may be one of those, and marks the far side of the gap. */
static bool is_in_gap(const struct family *family, int rank) {
  enum fate fate = family->departures.fates[rank];
  if (fate == FATE_WITNESS && family->departures.has_leavers)
    return false;
  return fate == FATE_DEAD || absence_of(family, rank) == ABSENCE_UNREACHABLE;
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
  if (absence_of(family, rank) == ABSENCE_LEFT)
    departure_note_leavers(family);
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
    announce(family, rank, own);
}

static void mourn(struct task *task, int64_t now) {
  struct family *family = task->family;
  struct departures *departures = &family->departures;
  if (now - departures->mourning_since < MOURNING_TIME)
    return;
  raise_absence(&family->parent, "", departures->first_dead);
  mend_ring(task);
  if (now - departures->dialed_at >= MOURNING_TIME) {
    /* First, so that a further death starts the search again. */
    task_retire(task);
    bury_gap(family, -1);
    bury_gap(family, 1);
  }
  for (int peer = 0; peer < family->parent.size; peer++)
    if (is_dead(family, peer) && family->pairs[peer])
      raise_absence(family->pairs[peer], "", peer);
}

void departures_init(struct family *family) {
  family->departures = (struct departures){
      .task = {.family = family, .advance = mend_ring, .inspect = mourn},
      .first_dead = -1,
      .told = {-1, -1},
  };
  list_init(&family->departures.task.link);
}
