#include "comm/shrink.h"

#include "base/deadline.h"
#include "base/lock.h"
#include "comm/agreement/agreement.h"
#include "comm/init.h"
#include "core/progress.h"
#include "fault/fault.h"
#include "stream/group.h"

#include <stdlib.h>

static bool is_excluded(const struct setup *setup, int rank) {
  return setup->shrink.excluded[rank / 8] >> rank % 8 & 1;
}

/* A survivor's process keeps its addresses and its key, so its new card differs from the old only
 * in the mailbox and the settings. Each rank works them out, and no cards need to travel. */
static ecclResult_t bind_to_survivors(struct ecclComm *comm, const struct shrink *shrink,
                                      struct error *error) {
  const struct mailbox *parent = &shrink->family->mailbox;
  struct mailbox *mailbox = &comm->context->family->mailbox;
  struct card *cards = malloc((size_t)shrink->size * sizeof *cards);
  if (!cards)
    return error_no_memory(error);
  for (int place = 0; place < shrink->size; place++) {
    struct card *card = &cards[place];
    *card = parent->cards[shrink->survivors[place]];
    card->mailbox = hash_word(card->mailbox, shrink->ballot) | 1;
    memcpy(card->agreed, place == shrink->place ? mailbox->card.agreed : shrink->settings,
           sizeof card->agreed);
    card->agreed[AGREED_TRANSPORTS] = parent->card.agreed[AGREED_TRANSPORTS];
  }
  mailbox->holds_notices = true;
  mailbox->choice = parent->choice;
  mailbox->card = cards[shrink->place];
  ecclResult_t result = comm_bind(comm, shrink->place, shrink->size, cards, 0, error);
  free(cards);
  return result;
}

static void give_up_for(struct shrink *shrink, struct error *cause) {
  if (cause->result != ecclInvalidUsage)
    error_describe(cause, cause->result, "rank %d could not shrink: %s",
                   shrink->survivors[shrink->place], cause->text);
  agreement_give_up(shrink, cause);
}

static void call_idle_function(struct shrink *shrink, struct patience *patience) {
  library_unlock();
  patience_next(patience);
  library_lock();
  struct error error;
  if (patience->cancelled) {
    error_describe(&error, ecclInvalidUsage, "rank %d was cancelled by its idle function",
                   shrink->survivors[shrink->place]);
    agreement_give_up(shrink, &error);
  }
}

static void await_outcome(struct shrink *shrink, struct ecclComm *comm, struct idle_function idle) {
  struct patience patience = {.deadline = NEVER, .idle = idle};
  struct error error;
  for (agreement_advance(shrink); shrink->phase != SHRINK_OVER; agreement_advance(shrink)) {
    if (shrink->ballot && !shrink->is_prepared) {
      shrink->is_prepared = bind_to_survivors(comm, shrink, &error) == ecclSuccess;
      if (!shrink->is_prepared)
        give_up_for(shrink, &error);
    } else {
      progress_nap(NULL, NULL);
      if (idle.call && shrink->phase != SHRINK_OVER)
        call_idle_function(shrink, &patience);
    }
  }
}

static ecclResult_t agree(struct setup *setup, struct shrink *shrink, struct error *error) {
  struct ecclComm *comm = NULL;
  struct error cause;
  if (comm_open(&setup->settings, &setup->options, &comm, &cause) == ecclSuccess)
    memcpy(shrink->settings, comm_card(comm)->agreed, sizeof shrink->settings);
  ecclResult_t result = agreement_begin(shrink, error);
  if (result == ecclSuccess) {
    if (comm)
      await_outcome(shrink, comm, setup->options.idle);
    else
      give_up_for(shrink, &cause);
    *error = shrink->reason;
    result = error->result;
  }
  if (!comm)
    return result;
  struct family *family = comm->context->family;
  if (result == ecclSuccess) {
    mailbox_release_notices(&family->mailbox);
    /* The outcome is agreed, so a fault from here on is one of the new communicator. */
    family_launch(family, &cause);
    *setup->result = comm;
    return ecclSuccess;
  }
  /* Others may have the new communicator, and must not count on this rank's having stopped. */
  if (shrink->has_voted && !shrink->family->closed)
    family->mailbox.successor = shrink->ballot;
  comm_close(comm);
  return result;
}

static ecclResult_t shrink_to(struct setup *setup, int *survivors, struct error *error) {
  struct context *parent = setup->parent->context;
  TRY(comm_check_generation(setup->parent, error));
  struct shrink shrink = {parent->family, survivors, .timeout_ms = setup->options.timeout_ms,
                          .is_forced = setup->shrink.flags & ECCL_SHRINK_FORCE};
  for (int rank = 0; rank < parent->size; rank++) {
    if (rank == parent->rank)
      shrink.place = shrink.size;
    if (!is_excluded(setup, rank))
      survivors[shrink.size++] = rank;
  }
  /* After a failure, other survivors may be in calls that this rank will never answer. */
  if ((setup->shrink.flags & ECCL_SHRINK_ABORT || context_has_failed_rank(parent)) &&
      !parent->family->closed)
    failure_cancel(parent, "shrank the communicator with ECCL_SHRINK_ABORT");
  return agree(setup, &shrink, error);
}

ecclResult_t shrink_run(struct setup *setup, struct error *error) {
  int *survivors = malloc((size_t)setup->parent->context->size * sizeof *survivors);
  library_lock();
  comm_hold(setup->parent);
  ecclResult_t result = survivors ? shrink_to(setup, survivors, error) : error_no_memory(error);
  progress_hand_over();
  comm_drop(setup->parent);
  library_unlock();
  free(survivors);
  return result;
}

static ecclResult_t check_shrink(struct setup *setup, const int *excluded, int count, int flags,
                                 struct error *error) {
  if (!setup->parent || !setup->result)
    return error_set(error, ecclInvalidArgument, "%s is NULL", setup->parent ? "newcomm" : "comm");
  *setup->result = NULL;
  const struct context *parent = setup->parent->context;
  if (parent->is_pair)
    return error_set(error, ecclInvalidArgument, "a pair cannot be shrunk; shrink its parent");
  if (flags & ~(ECCL_SHRINK_ABORT | ECCL_SHRINK_FORCE))
    return error_set(error, ecclInvalidArgument,
                     "flags is %d, and must be ECCL_SHRINK_DEFAULT or ECCL_SHRINK_ABORT, with or "
                     "without ECCL_SHRINK_FORCE",
                     flags);
  if (count < 0 || (count && !excluded))
    return error_set(error, ecclInvalidArgument, "excluded must hold nexcluded (%d) ranks", count);
  for (int i = 0; i < count; i++) {
    TRY(init_check_place(excluded[i], parent->size, error));
    if (excluded[i] == parent->rank)
      return error_set(error, ecclInvalidArgument,
                       "rank %d excludes itself; only the ranks that stay make this call",
                       parent->rank);
    setup->shrink.excluded[excluded[i] / 8] |= (uint8_t)(1 << excluded[i] % 8);
  }
  setup->shrink.flags = flags;
  return ecclSuccess;
}

ecclResult_t ecclCommShrink(ecclComm_t comm, const int *excluded, int nexcluded,
                            ecclComm_t *newcomm, const ecclConfig_t *config, int flags) {
  struct setup setup = {.call = __func__, .run = shrink_run, .result = newcomm, .parent = comm};
  struct error error;
  if (check_shrink(&setup, excluded, nexcluded, flags, &error) ||
      setup_configure(&setup, config, &error))
    return group_reject(__func__, comm, false, &error);
  return group_set_up(&setup);
}
