#include "status/report.h"

#include "core/progress.h"
#include "fault/detector.h"
#include "status/state.h"

#include <stdio.h>

uint64_t report_communicator_id(const struct comm_shared *shared) {
  return shared->parent.size ? shared->table.infos[0].table_id : 0;
}

struct communicator_report report_communicator(const struct comm_shared *shared) {
  struct communicator_report report = {shared->parent.size,
                                       clock_now() - shared->status->created_at, ""};
  snprintf(report.name, sizeof report.name, "%s", shared->name);
  return report;
}

static const struct request *running_collective(const struct comm_context *context) {
  const struct request *first = context ? order_first(context) : NULL;
  return first && first->started ? first : NULL;
}

/* A receive that nothing waits for may stay posted for ever, and so is not a call in progress. */
static const struct request *present_call(const struct comm_shared *shared) {
  const struct request *call = running_collective(&shared->parent);
  for (int peer = 0; !call && peer < shared->parent.size; peer++)
    call = running_collective(shared->pairs[peer]);
  return call ? call : first_awaited_message(shared, INT_MAX);
}

static void describe_call(struct rank_report *report, enum activity activity,
                          const struct request *call) {
  char text[CALL_TEXT_SIZE];
  bool is_of_pair = call->kind == REQUEST_COLLECTIVE && call->context->is_pair;
  int used = is_of_pair ? snprintf(report->text, sizeof report->text, "pair %d-%d's ",
                                   call->context->members[0], call->context->members[1])
                        : 0;
  snprintf(report->text + used, sizeof report->text - (size_t)used, "%s",
           history_request_text(call, text));
  report->activity = activity;
  report->stalled = call->stalled_since ? clock_now() - call->stalled_since : 0;
}

static void describe_activity(struct rank_report *report, const struct comm_shared *shared) {
  const struct request *call = present_call(shared);
  if (shared->parent.error.result) {
    report->activity = ACTIVITY_FAILED;
    snprintf(report->text, sizeof report->text, "%.*s", STATUS_TEXT_SIZE - 1,
             shared->parent.error.text);
  } else if (call) {
    describe_call(report,
                  call == order_first(&shared->parent) ? ACTIVITY_COLLECTIVE : ACTIVITY_MESSAGE,
                  call);
    report->awaited = call->stalled_since ? call->peer : -1;
  } else if (order_first(&shared->parent)) {
    describe_call(report, ACTIVITY_QUEUED, order_first(&shared->parent));
  }
}

/* Another rank of the same communicator may be in this process, and its call is not this rank's. */
static void describe_call_elsewhere(struct rank_report *report, const struct comm_shared *shared) {
  LIST_FOR_EACH(struct comm_shared, other, progress_comms(), link) {
    const struct request *call = present_call(other);
    if (call && report_communicator_id(other) != report_communicator_id(shared)) {
      describe_call(report, ACTIVITY_ELSEWHERE, call);
      snprintf(report->other_communicator, sizeof report->other_communicator, "%s", other->name);
      return;
    }
  }
}

static void describe_waits(struct rank_report *report, const struct comm_shared *shared) {
  for (int peer = 0; peer < shared->parent.size; peer++) {
    struct awaited_peer *shortest = report->awaited_longest;
    for (int i = 1; i < STATUS_AWAITED_PEERS; i++)
      if (report->awaited_longest[i].time < shortest->time)
        shortest = &report->awaited_longest[i];
    if (shared->waited_for[peer] > shortest->time)
      *shortest = (struct awaited_peer){peer, shared->waited_for[peer]};
    report->waited += shared->waited_for[peer];
  }
}

struct rank_report report_rank(struct comm_shared *shared) {
  status_note_progress(shared);
  struct rank_report report = {.rank = shared->parent.rank,
                               .awaited = -1,
                               .finished = shared->status->finished,
                               .since_finished = clock_now() - shared->status->finished_at};
  describe_activity(&report, shared);
  if (report.activity == ACTIVITY_NONE)
    describe_call_elsewhere(&report, shared);
  describe_waits(&report, shared);
  return report;
}

struct roster_entry report_peer(const struct comm_shared *shared, int peer) {
  struct roster_entry entry = {shared->table.infos[peer].host, PRESENCE_ASSUMED};
  if (comm_shared_peer_status(shared, peer) == PEER_LEFT)
    entry.presence = PRESENCE_LEFT;
  else if (detector_is_listed(shared, peer))
    entry.presence = detector_is_lost(shared, peer) ? PRESENCE_LOST : PRESENCE_DEAD;
  return entry;
}
