#include "status/diagnosis.h"

#include "core/order.h"

#define WAITING_TIME (500 * MILLISECOND)

static bool is_in_call(const struct rank_report *report) {
  return report->activity == ACTIVITY_COLLECTIVE || report->activity == ACTIVITY_MESSAGE;
}

static enum condition own_condition(const struct surveyed_rank *rank) {
  static const enum condition without_answer[PRESENCES] = {[PRESENCE_ASSUMED] = CONDITION_SILENT,
                                                           [PRESENCE_LEFT] = CONDITION_LEFT,
                                                           [PRESENCE_DEAD] = CONDITION_DEAD,
                                                           [PRESENCE_LOST] = CONDITION_LOST};
  if (!rank->has_answered)
    return without_answer[rank->entry.presence];
  if (rank->report.activity == ACTIVITY_FAILED)
    return CONDITION_FAILED;
  return is_in_call(&rank->report) && rank->report.stalled >= WAITING_TIME ? CONDITION_WAITING
                                                                           : CONDITION_RUNNING;
}

static void find_ranks_behind(const struct surveyed_communicator *communicator,
                              struct verdict *verdicts) {
  const struct rank_report *furthest = NULL;
  for (int rank = 0; rank < communicator->size; rank++) {
    const struct rank_report *report = &communicator->ranks[rank].report;
    int peer = report->awaited;
    if (verdicts[rank].condition != CONDITION_WAITING)
      continue;
    if (report->activity == ACTIVITY_COLLECTIVE) {
      if (!furthest || order_compare(report->finished, furthest->finished) > 0)
        furthest = report;
    } else if (peer >= 0 && verdicts[peer].condition == CONDITION_RUNNING &&
               !is_in_call(&communicator->ranks[peer].report)) {
      verdicts[peer].condition = CONDITION_BEHIND;
    }
  }
  for (int rank = 0; furthest && rank < communicator->size; rank++) {
    const struct rank_report *report = &communicator->ranks[rank].report;
    uint32_t started = report->finished + (report->activity == ACTIVITY_COLLECTIVE);
    if (verdicts[rank].condition == CONDITION_RUNNING &&
        order_compare(started, furthest->finished) <= 0)
      verdicts[rank].condition = CONDITION_BEHIND;
  }
}

static void find_delays(const struct surveyed_communicator *communicator,
                        struct verdict *verdicts) {
  for (int rank = 0; rank < communicator->size; rank++) {
    for (int i = 0; i < STATUS_AWAITED_PEERS; i++) {
      struct awaited_peer peer = communicator->ranks[rank].report.awaited_longest[i];
      const struct surveyed_rank *awaited = &communicator->ranks[peer.rank];
      int64_t delay = peer.time - awaited->report.waited;
      /* The own waits of a rank that has not answered are unknown. */
      if (awaited->has_answered && delay > verdicts[peer.rank].delay_caused)
        verdicts[peer.rank].delay_caused = delay;
    }
  }
}

static int count_hosts(const struct surveyed_communicator *communicator) {
  int hosts = 0;
  for (int rank = 0; rank < communicator->size; rank++) {
    int first = 0;
    while (communicator->ranks[first].entry.host.memory !=
           communicator->ranks[rank].entry.host.memory)
      first++;
    hosts += first == rank;
  }
  return hosts;
}

void diagnose(const struct surveyed_communicator *communicator, struct diagnosis *diagnosis) {
  diagnosis->hosts = count_hosts(communicator);
  for (int rank = 0; rank < communicator->size; rank++)
    diagnosis->ranks[rank] = (struct verdict){own_condition(&communicator->ranks[rank]), 0};
  find_ranks_behind(communicator, diagnosis->ranks);
  find_delays(communicator, diagnosis->ranks);
}
