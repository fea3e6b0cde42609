#include "comm/comm.h"

#include "api/report.h"
#include "base/lock.h"
#include "bootstrap/rank_lock.h"
#include "comm/user_op.h"
#include "core/progress.h"
#include "fault/fault.h"
#include "schedule/plan_cache.h"

#include <stdlib.h>

/* Communicators whose ranks outnumber this machine's cores. */
static int crowded_comms;

static void forget_in_child(void) {
  crowded_comms = 0;
}

__attribute__((constructor)) static void prepare_for_forks(void) {
  pthread_atfork(NULL, NULL, forget_in_child);
}

/* ---- Making and freeing ---- */

static struct ecclComm *create_handle(struct context *context,
                                      const struct preferences *preferences) {
  struct ecclComm *comm = calloc(1, sizeof *comm);
  if (!comm)
    return NULL;
  comm->context = context;
  comm->owner = comm;
  comm->generation = library_generation;
  comm->references = 1;
  comm->selector.preferences = *preferences;
  list_init(&comm->created_ops);
  return comm;
}

ecclResult_t comm_open(const struct settings *settings, const struct options *options,
                       struct ecclComm **comm, struct error *error) {
  struct family *family = NULL;
  TRY(family_open(settings, options->may_span_hosts, &family, error));
  struct preferences preferences = options->preferences;
  if (tuning_load(settings->tuning_file, &preferences.tuning, error)) {
    family_close(family);
    return error->result;
  }
  if (!(*comm = create_handle(&family->parent, &preferences))) {
    free(preferences.tuning);
    family_close(family);
    return error_no_memory(error);
  }
  family_hold(family);
  family->parent.timeout_ms = options->timeout_ms;
  family->idle = options->idle;
  memcpy(family->name, options->name, sizeof family->name);

  struct mailbox *mailbox = &family->mailbox;
  uint64_t *agreed = mailbox->card.agreed;
  agreed[AGREED_TRANSPORTS] = hash_bytes(HASH_START, &mailbox->choice, sizeof mailbox->choice);
  agreed[AGREED_ALGORITHMS] = hash_bytes(HASH_START, preferences.forced, sizeof preferences.forced);
  agreed[AGREED_TUNING] = tuning_digest(preferences.tuning);
  agreed[AGREED_DETERMINISTIC] = preferences.deterministic;
  return ecclSuccess;
}

static ecclResult_t check_agreement(int size, const struct card *cards, struct error *error) {
  static const char *const names[AGREED_SETTINGS] = {
      [AGREED_TRANSPORTS] = "ECCL_TRANSPORT",
      [AGREED_ALGORITHMS] = "ECCL_ALGO",
      [AGREED_TUNING] = "the content of ECCL_TUNING_FILE",
      [AGREED_DETERMINISTIC] = "ECCL_DETERMINISTIC (or the config's deterministic)",
  };
  for (int rank = 1; rank < size; rank++)
    for (int setting = 0; setting < AGREED_SETTINGS; setting++)
      if (cards[rank].agreed[setting] != cards[0].agreed[setting])
        return error_set(error, ecclInvalidUsage,
                         "rank 0 and rank %d differ in %s, which must be the same on all ranks",
                         rank, names[setting]);
  return ecclSuccess;
}

static void count_crowded(const struct mailbox *mailbox, int change) {
  crowded_comms += mailbox->size && mailbox_crowding(mailbox, mailbox->rank) > 1 ? change : 0;
  backoff_set_crowded(crowded_comms > 0);
}

static ecclResult_t lay_out(struct ecclComm *comm, double crowding, struct error *error) {
  const struct context *context = comm->context;
  const struct mailbox *mailbox = &context->family->mailbox;
  uint64_t *hosts = malloc((size_t)context->size * sizeof *hosts);
  for (int rank = 0; hosts && rank < context->size; rank++)
    hosts[rank] = mailbox_host_of(mailbox, context_family_rank(context, rank));
  bool made = hosts && layout_init(&comm->selector.layout, context->size, hosts, crowding);
  free(hosts);
  return made ? ecclSuccess : error_no_memory(error);
}

ecclResult_t comm_bind(struct ecclComm *comm, int rank, int size, const struct card *cards,
                       double crowding, struct error *error) {
  struct family *family = comm->context->family;
  TRY(check_agreement(size, cards, error));
  if (!(comm->pairs = calloc((size_t)size, sizeof(struct ecclComm *))))
    return error_no_memory(error);
  TRY(family_bind(family, rank, size, cards, error));
  count_crowded(&family->mailbox, +1);
  LOG(LOG_INFO, "rank %d of %d in communicator \"%s\" reduces with %s kernels", rank, size,
      family->name, reduce_isa_name());
  /* Rank 0's machine stands for all, so that every rank makes the same choices. */
  double own_crowding = mailbox_crowding(&family->mailbox, 0);
  return lay_out(comm, own_crowding > crowding ? own_crowding : crowding, error);
}

void comm_hold(struct ecclComm *comm) {
  comm->owner->references++;
}

static void free_handle(struct ecclComm *comm) {
  if (!comm)
    return;
  created_ops_free(comm);
  shortcuts_free(comm);
  layout_free(&comm->selector.layout);
  free(comm);
}

void comm_drop(struct ecclComm *comm) {
  struct ecclComm *owner = comm->owner;
  if (--owner->references)
    return;
  for (int peer = 0; peer < owner->context->size; peer++)
    free_handle(owner->pairs[peer]);
  free(owner->pairs);
  free(owner->selector.preferences.tuning);
  family_drop(owner->context->family);
  free_handle(owner);
}

void comm_close(struct ecclComm *comm) {
  struct family *family = comm->context->family;
  /* A destroy that is waiting may be cut short by an abort, which leaves the rest to it. */
  if (family->closing)
    return;
  count_crowded(&family->mailbox, -1);
  rank_lock_release(comm_card(comm));
  family_close(family);
  comm_drop(comm);
}

ecclResult_t comm_check_generation(const struct ecclComm *comm, struct error *error) {
  if (comm->generation == library_generation)
    return ecclSuccess;
  return error_set(error, ecclInvalidUsage,
                   "the communicator belongs to the process that this one was forked from");
}

ecclResult_t comm_check_usable(const struct ecclComm *comm, struct error *error) {
  TRY(comm_check_generation(comm, error));
  if (comm->context->error.result) {
    *error = comm->context->error;
    return error->result;
  }
  if (comm->context->family->finalized)
    return error_set(error, ecclInvalidUsage, "the communicator is finalized");
  return ecclSuccess;
}

/* ---- Pairs ---- */

static ecclResult_t find_pair(struct ecclComm *comm, int rank, struct ecclComm **pair,
                              struct error *error) {
  TRY(comm_check_generation(comm, error));
  TRY(comm_check_peer(comm, rank, error));
  struct ecclComm *owner = comm->owner;
  struct family *family = comm->context->family;
  int peer = context_family_rank(comm->context, rank);
  if (!owner->pairs[peer]) {
    struct context *context = family_pair(family, peer);
    struct ecclComm *made = context ? create_handle(context, &owner->selector.preferences) : NULL;
    if (!made || lay_out(made, owner->selector.layout.crowding, error)) {
      free(made);
      return error_no_memory(error);
    }
    made->owner = owner;
    owner->pairs[peer] = made;
  }
  *pair = owner->pairs[peer];
  return ecclSuccess;
}

ecclResult_t ecclCommPair(ecclComm_t comm, int peer, ecclComm_t *pair) {
  REQUIRE(NULL, comm);
  REQUIRE(comm, pair);
  struct error error;
  library_lock();
  ecclResult_t result = find_pair(comm, peer, pair, &error);
  library_unlock();
  return result ? report_rejection(__func__, comm, &error) : ecclSuccess;
}

/* ---- Deadlines and ending ---- */

ecclResult_t ecclCommSetTimeout(ecclComm_t comm, int timeoutMs) {
  REQUIRE(NULL, comm);
  struct error error;
  if (timeoutMs < 0) {
    error_describe(&error, ecclInvalidArgument, "timeoutMs is %d; give 0 for none", timeoutMs);
    return report_rejection(__func__, comm, &error);
  }
  library_lock();
  comm->context->timeout_ms = timeoutMs;
  library_unlock();
  return ecclSuccess;
}

ecclResult_t ecclCommRevoke(ecclComm_t comm, int flags) {
  REQUIRE(NULL, comm);
  struct error error;
  if (flags)
    error_describe(&error, ecclInvalidArgument, "flags is %d, and must be 0", flags);
  if (flags || comm_check_generation(comm, &error))
    return report_rejection(__func__, comm, &error);
  library_lock();
  comm->is_revoked_here = comm->owner == comm;
  failure_revoke(comm->context, "revoked the communicator");
  progress_hand_over();
  library_unlock();
  return ecclSuccess;
}

static ecclResult_t finalize(struct ecclComm *comm, struct error *error) {
  TRY(comm_check_generation(comm, error));
  TRY(progress_check_may_block(error));
  /* A pair is handed out again and again, so it must go on taking calls. */
  if (comm->owner == comm)
    family_finalize(comm->context->family);
  comm_hold(comm);
  context_flush(comm->context);
  *error = comm->context->error;
  comm_drop(comm);
  return error->result;
}

ecclResult_t ecclCommFinalize(ecclComm_t comm) {
  REQUIRE(NULL, comm);
  struct error error;
  library_lock();
  ecclResult_t result = finalize(comm, &error);
  library_unlock();
  return result ? report_outcome(__func__, &error) : ecclSuccess;
}

static ecclResult_t end(const char *call, struct ecclComm *comm, bool aborts) {
  /* A forked child may run its parent's clean-up, and has nothing of its own to free. */
  if (!comm || comm->generation != library_generation)
    return ecclSuccess;
  struct error error;
  library_lock();
  ecclResult_t result = ecclSuccess;
  if (comm->owner != comm) {
    if (aborts)
      failure_revoke(comm->context, "aborted the pair");
    progress_hand_over();
  } else if ((result = progress_check_may_block(&error)) == ecclSuccess) {
    if (aborts)
      failure_abort(comm->context->family);
    if (aborts && comm->copy)
      failure_abort(comm->copy->context->family);
    progress_hand_over();
    comm_close(comm);
  }
  library_unlock();
  return result ? report_rejection(call, NULL, &error) : ecclSuccess;
}

ecclResult_t ecclCommDestroy(ecclComm_t comm) {
  return end(__func__, comm, false);
}

ecclResult_t ecclCommAbort(ecclComm_t comm) {
  return end(__func__, comm, true);
}
