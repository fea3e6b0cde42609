/* Ranks that are gone. Each rank keeps links to its living neighbours round the ring, so some rank
 * sees every death, and the news can reach all. */
#include "engine/failure/notice.h"

/* A rank that ends without a goodbye, as _exit does, may have sent all that its peers still need.
 * Calls that do need more fail at once. */
#define MOURNING_TIME (300 * MILLISECOND)
/* A peer may have left only because it heard of a failure first. That news is then on its way. */
#define NEWS_TIME (150 * MILLISECOND)

static const char *const absence_texts[] = {
    [ABSENCE_LEFT] = "has left: it destroyed the communicator or exited",
    [ABSENCE_UNREACHABLE] = "cannot be reached: it has ended, or the network is in the way (see "
                            "ECCL_SOCKET_IFNAME)",
    [ABSENCE_LOST] = "died, or its connection broke",
};

static enum absence absence_of(const struct family *family, int peer) {
  return family->mailbox.peers[peer].absence;
}

static void raise_absence(struct context *context, const char *call, int peer) {
  enum absence absence = absence_of(context->family, peer);
  struct error error;
  char who[PEER_TEXT_SIZE];
  error_describe(&error, ecclRemoteError, "%s%s%s %s", call, *call ? ": " : "",
                 family_peer_text(context->family, peer, who),
                 absence_texts[absence ? absence : ABSENCE_LOST]);
  failure_raise(context, &error);
}

static void start_mourning(struct family *family) {
  if (list_empty(&family->departures.task.link))
    family->departures.mourning_since = clock_now();
  task_schedule(&family->departures.task);
}

void departure_on_lost(struct family *family) {
  start_mourning(family);
}

/* ---- The news of a death ---- */

static void announce(struct family *family, int dead, int witness) {
  uint8_t *fates = family->departures.fates;
  if (fates[dead] == FATE_DEAD && fates[witness] != FATE_UNKNOWN)
    return;
  fates[dead] = FATE_DEAD;
  if (fates[witness] == FATE_UNKNOWN)
    fates[witness] = FATE_WITNESS;
  struct notice notice = notice_of_kind(NOTICE_DIED, false);
  notice.died.rank = dead;
  notice.died.witness = witness;
  notice_spread(&family->parent, &notice);
  start_mourning(family);
}

static int rank_beyond(const struct family *family, int rank, int direction) {
  return (rank + direction + family->parent.size) % family->parent.size;
}

void departure_on_died(struct family *family, const struct notice *notice) {
  int own = family->parent.rank;
  int dead = notice->died.rank;
  int witness = notice->died.witness;
  if (dead < 0 || dead >= family->parent.size || dead == own || witness < 0 ||
      witness >= family->parent.size)
    return;
  announce(family, dead, witness);
  if (dead == rank_beyond(family, own, 1) || dead == rank_beyond(family, own, -1))
    announce(family, dead, own);
}

void failure_declare_dead(struct family *family, int peer) {
  announce(family, peer, family->parent.rank);
  raise_absence(&family->parent, "", peer);
}

void failure_peer_absent(const struct request *request, int peer) {
  struct family *family = request->context->family;
  struct departures *departures = &family->departures;
  if (absence_of(family, peer) == ABSENCE_LOST) {
    announce(family, peer, family->parent.rank);
  } else {
    int64_t now = clock_now();
    if (!departures->first_missed_at)
      departures->first_missed_at = now;
    if (now - departures->first_missed_at < NEWS_TIME)
      return;
  }
  char call[CALL_TEXT_SIZE];
  raise_absence(request->context, history_request_text(request, call), peer);
}

/* ---- Mourning ---- */

/* Where a whole host has died, only its outermost ranks had living neighbours. The others are found
 * by dialing on. A witness marks the far side of the gap, even if it has since exited. */
static bool is_in_gap(const struct family *family, int rank) {
  enum fate fate = family->departures.fates[rank];
  return fate == FATE_DEAD ||
         (fate == FATE_UNKNOWN && absence_of(family, rank) == ABSENCE_UNREACHABLE);
}

/* The first rank beyond the gap on that side. */
static int neighbour(const struct family *family, int direction) {
  int own = family->parent.rank;
  int rank = rank_beyond(family, own, direction);
  while (rank != own && is_in_gap(family, rank))
    rank = rank_beyond(family, rank, direction);
  return rank;
}

static bool is_being_dialed(struct family *family, int rank) {
  if (rank == family->parent.rank || absence_of(family, rank))
    return false;
  const struct link *link = mailbox_connect(&family->mailbox, rank);
  return link && link->state != LINK_OPEN;
}

static bool mend_ring(struct task *task) {
  struct family *family = task->family;
  for (int direction = -1; direction <= 1; direction += 2)
    if (is_being_dialed(family, neighbour(family, direction)))
      family->departures.dialed_at = clock_now();
  return false;
}

static void bury_gap(struct family *family, int direction) {
  int end = neighbour(family, direction);
  for (int rank = family->parent.rank; (rank = rank_beyond(family, rank, direction)) != end;)
    announce(family, rank, family->parent.rank);
}

static void mourn(struct task *task, int64_t now) {
  struct family *family = task->family;
  struct departures *departures = &family->departures;
  if (now - departures->mourning_since < MOURNING_TIME)
    return;
  for (int peer = 0; peer < family->parent.size; peer++)
    if (absence_of(family, peer) == ABSENCE_LOST && departures->fates[peer] != FATE_DEAD)
      announce(family, peer, family->parent.rank);
  for (int peer = 0; peer < family->parent.size; peer++) {
    if (departures->fates[peer] != FATE_DEAD)
      continue;
    raise_absence(&family->parent, "", peer);
    if (family->pairs[peer])
      raise_absence(family->pairs[peer], "", peer);
  }
  mend_ring(task);
  if (now - departures->dialed_at < MOURNING_TIME)
    return;
  bury_gap(family, -1);
  bury_gap(family, 1);
  task_retire(task);
}

void departures_init(struct family *family) {
  family->departures.task = (struct task){.family = family, .advance = mend_ring, .inspect = mourn};
  list_init(&family->departures.task.link);
}
