#include "comm/shrink.h"

#include "base/deadline.h"
#include "base/lock.h"
#include "comm/agreement/agreement.h"
#include "core/progress.h"
#include "core/waiter.h"
#include "fault/fault.h"
#include "transport/control_packet.h"

#include <stdlib.h>

static bool is_excluded(const struct comm_create *create, int rank) {
  return create->shrink.excluded[rank / 8] >> rank % 8 & 1;
}

/* A survivor's process keeps its addresses and its key, so its new peer_info differs from the old
 * only in the table's id and the settings. Every rank can compute both, so none is exchanged. */
static ecclResult_t bind_to_survivors(struct ecclComm *comm, const struct shrink *shrink,
                                      struct error *error) {
  const struct peer_table *parent = &shrink->shared->table;
  struct peer_table *table = &comm->context->shared->table;
  struct peer_info *infos = malloc((size_t)shrink->size * sizeof *infos);
  if (!infos)
    return error_no_memory(error);
  for (int index = 0; index < shrink->size; index++) {
    struct peer_info *info = &infos[index];
    *info = parent->infos[shrink->survivors[index]];
    info->table_id = hash_word(info->table_id, shrink->ballot) | 1;
    memcpy(info->agreed, index == shrink->index ? table->info.agreed : shrink->settings,
           sizeof info->agreed);
    info->agreed[AGREED_TRANSPORTS] = parent->info.agreed[AGREED_TRANSPORTS];
  }
  /* Until the commit, some survivors may not have bound the new communicator. */
  control_packet_hold(table);
  table->choice = parent->choice;
  table->info = infos[shrink->index];
  ecclResult_t result = comm_bind(comm, shrink->index, shrink->size, infos, 0, error);
  free(infos);
  return result;
}

/* An ecclInvalidUsage is a disagreement between ranks, and its text names them already. */
static void give_up(struct shrink *shrink, struct error *cause) {
  if (cause->result != ecclInvalidUsage)
    error_describe(cause, cause->result, "rank %d could not shrink: %s",
                   shrink->survivors[shrink->index], cause->text);
  agreement_give_up(shrink, cause);
}

static void call_idle_function(struct shrink *shrink, struct deadline *deadline) {
  library_unlock();
  deadline_poll(deadline);
  library_lock();
  struct error error;
  if (deadline->cancelled) {
    error_describe(&error, ecclInvalidUsage, "rank %d was cancelled by its idle function",
                   shrink->survivors[shrink->index]);
    agreement_give_up(shrink, &error);
  }
}

/* Drives the agreement, and prepares by binding `comm` as soon as the ballot is known. */
static void await_outcome(struct shrink *shrink, struct ecclComm *comm, struct idle_function idle) {
  struct deadline deadline = {.time = NEVER, .idle = idle};
  struct error error;
  for (agreement_advance(shrink); shrink->phase != SHRINK_ENDED; agreement_advance(shrink)) {
    if (shrink->ballot && !shrink->is_prepared) {
      shrink->is_prepared = bind_to_survivors(comm, shrink, &error) == ecclSuccess;
      if (!shrink->is_prepared)
        give_up(shrink, &error);
    } else {
      progress_short_sleep(NULL, NULL);
      if (idle.call && shrink->phase != SHRINK_ENDED)
        call_idle_function(shrink, &deadline);
    }
  }
}

/* A rank that cannot open its communicator still takes part, in order to abort the shrink. */
static ecclResult_t agree(struct comm_create *create, struct shrink *shrink, struct error *error) {
  struct ecclComm *comm = NULL;
  struct error cause;
  if (comm_open(&create->settings, &create->options, &comm, &cause) == ecclSuccess)
    memcpy(shrink->settings, comm_peer_info(comm)->agreed, sizeof shrink->settings);
  ecclResult_t result = agreement_begin(shrink, error);
  if (result == ecclSuccess) {
    if (comm)
      await_outcome(shrink, comm, create->options.idle);
    else
      give_up(shrink, &cause);
    *error = shrink->reason;
    result = error->result;
  }
  if (!comm)
    return result;
  struct comm_shared *shared = comm->context->shared;
  if (result == ecclSuccess) {
    control_packet_release(&shared->table);
    /* The ranks have agreed on success, so a failure here only fails the new communicator. */
    comm_connect(comm, &create->settings, &cause);
    *create->result = comm;
    return ecclSuccess;
  }
  /* Other ranks may have committed, and then have this rank in their new communicator. A successor
   * tells them that this rank has not stopped, so that their next quorum does not assume it has. */
  if (shrink->has_voted && !shrink->shared->closed)
    shared->table.successor = shrink->ballot;
  comm_close(comm);
  return result;
}

ecclResult_t shrink_run(struct comm_create *create, struct error *error) {
  struct comm_context *parent = create->parent->context;
  TRY(comm_check_generation(create->parent, error));
  int *survivors = malloc((size_t)parent->size * sizeof *survivors);
  if (!survivors)
    return error_no_memory(error);
  struct shrink shrink = {parent->shared, survivors, .timeout_ms = create->options.timeout_ms,
                          .is_forced = create->shrink.flags & ECCL_SHRINK_FORCE};
  for (int rank = 0; rank < parent->size; rank++) {
    if (rank == parent->rank)
      shrink.index = shrink.size;
    if (!is_excluded(create, rank))
      survivors[shrink.size++] = rank;
  }
  /* After a failure, other survivors may be waiting in calls that this rank will never make. */
  if ((create->shrink.flags & ECCL_SHRINK_ABORT || fault_has_failed_rank(parent)) &&
      !parent->shared->closed)
    fault_cancel(parent, "shrank the communicator with ECCL_SHRINK_ABORT");
  ecclResult_t result = agree(create, &shrink, error);
  progress_hand_over();
  free(survivors);
  return result;
}
