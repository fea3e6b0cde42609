#include "bootstrap/gathering.h"

#include "base/wait.h"

#include <string.h>

/* How long a failed gathering stays to tell latecomers why. */
#define LATECOMER_TIME (30 * SECOND)
/* Its children, and ranks on their way to a parent. Further callers wait their turn. */
#define MAX_TIES (6 * FAN_OUT)

/* The lock ends first, so that whoever finds it held also finds the listener. */
static void stop_listening(struct gathering *gathering) {
  descriptor_close(&gathering->lock);
  listener_close(&gathering->listener);
}

static void fail(struct gathering *gathering, const struct error *failure) {
  if (gathering->failure.result)
    return;
  gathering->failure = *failure;
  ties_part(&gathering->ties, failure);
  trigger_drop(&gathering->warning);
  trigger_schedule(&gathering->deadline, clock_now() + LATECOMER_TIME);
}

/* ---- Messages ---- */

static void keep_deadline(struct gathering *gathering, const struct join_request *request) {
  int64_t deadline = clock_deadline(clock_now(), request->time_left_ms);
  if (deadline < gathering->deadline.due) {
    trigger_schedule(&gathering->deadline, deadline);
    gathering->timeout_ms = request->timeout_ms;
  }
  if (gathering->roster.joined == 1)
    trigger_schedule(&gathering->warning, clock_now() + WARNING_TIME);
}

static void introduce_self(struct gathering *gathering, struct tie *tie) {
  if (*gathering->name.text)
    tie_send(tie, MESSAGE_NAME, &gathering->name, sizeof gathering->name);
}

static void enrol(struct gathering *gathering, struct tie *tie,
                  const struct join_request *request) {
  struct roster *roster = &gathering->roster;
  struct placement placement = {0};
  struct error failure;
  if (roster_enrol(roster, &tie->hello, request, &placement, &failure)) {
    fail(gathering, &failure);
    return;
  }
  keep_deadline(gathering, request);
  if (request->holds_root) {
    gathering->name = tie->name;
    LIST_FOR_EACH(struct tie, other, &gathering->ties.list, link) {
      introduce_self(gathering, other);
    }
  }
  tie->has_joined = true;
  tie->is_child = !placement.must_move;
  tie_send(tie, MESSAGE_PLACE, &placement, sizeof placement);
  if (roster_is_complete(roster))
    ties_send_to_children(&gathering->ties, MESSAGE_PEER_INFOS, roster->infos,
                          (size_t)roster->size * sizeof *roster->infos);
}

/* The port is free before any rank goes on, so none can meet this root in place of the next. */
static void start_all(struct gathering *gathering) {
  stop_listening(gathering);
  trigger_drop(&gathering->warning);
  trigger_drop(&gathering->deadline);
  ties_send_to_children(&gathering->ties, MESSAGE_START, NULL, 0);
  ties_part(&gathering->ties, NULL);
}

static bool hear(struct tie *tie, enum message_kind kind, const void *payload) {
  struct gathering *gathering = CONTAINER_OF(tie->ties, struct gathering, ties);
  struct roster *roster = &gathering->roster;
  if (kind == MESSAGE_JOIN && !tie->has_joined) {
    enrol(gathering, tie, payload);
  } else if (kind == MESSAGE_MOVED && tie->has_joined && !tie->is_child) {
    tie_part(tie);
  } else if (kind == MESSAGE_READY && tie->is_child &&
             roster_mark_ready(roster, *(const int32_t *)payload)) {
    if (roster->ready == roster->size)
      start_all(gathering);
  } else {
    return false;
  }
  return true;
}

static void hear_failure(struct tie *tie, const struct error *failure) {
  fail(CONTAINER_OF(tie->ties, struct gathering, ties), failure);
}

/* ---- Callers ---- */

static bool is_plausible(const struct hello *hello) {
  return hello->rank >= 0 && hello->rank < hello->size && hello->size <= MAX_RANKS;
}

static void count_caller(struct gathering *gathering, const struct hello *hello) {
  gathering->phase = GATHERING_BUSY;
  gathering->callers++;
  if (!is_plausible(hello))
    return;
  gathering->processes[hello->rank] = hello->process;
  if (hello->size > gathering->expected_callers)
    gathering->expected_callers = hello->size;
}

static void report_exhaustion(struct listener *listener) {
  struct error failure;
  error_describe_system(&failure, "the process that made the id cannot accept ranks");
  failure.result = ecclRemoteError;
  fail(CONTAINER_OF(listener, struct gathering, listener), &failure);
}

static void admit(struct listener *listener, int socket, const struct hello *hello) {
  struct gathering *gathering = CONTAINER_OF(listener, struct gathering, listener);
  if (!is_plausible(hello) || ties_find(&gathering->ties, hello) ||
      roster_holds(&gathering->roster, hello)) {
    descriptor_close(&socket);
    return;
  }
  /* A rank that comes back after the failure is looking for the next root on this port. */
  if (gathering->failure.result && gathering->processes[hello->rank] == hello->process) {
    listener_answer(socket, REPLY_USED_UP);
    descriptor_close(&socket);
    return;
  }
  count_caller(gathering, hello);
  listener_answer(socket, REPLY_WELCOME);
  struct tie *tie = tie_open(&gathering->ties, socket, hello);
  if (!tie)
    report_exhaustion(listener);
  else if (gathering->failure.result)
    ties_part(&gathering->ties, &gathering->failure);
  else
    introduce_self(gathering, tie);
}

static void refuse_version(struct listener *listener, const struct hello *hello) {
  struct gathering *gathering = CONTAINER_OF(listener, struct gathering, listener);
  struct error failure;
  count_caller(gathering, hello);
  describe_other_version(&failure, hello, WIRE_VERSION);
  fail(gathering, &failure);
}

/* ---- Time ---- */

static void warn(struct trigger *warning) {
  struct gathering *gathering = CONTAINER_OF(warning, struct gathering, warning);
  char report[SETTING_TEXT_SIZE];
  LOG(LOG_WARN, "start-up is still waiting: %s", roster_report(&gathering->roster, report));
}

static void time_out(struct trigger *deadline) {
  struct gathering *gathering = CONTAINER_OF(deadline, struct gathering, deadline);
  if (gathering->failure.result) {
    stop_listening(gathering);
    return;
  }
  char report[SETTING_TEXT_SIZE];
  struct error failure;
  error_describe(&failure, ecclTimeout, "start-up timed out after %g s: %s",
                 gathering->timeout_ms / 1e3, roster_report(&gathering->roster, report));
  fail(gathering, &failure);
}

/* ---- Life ---- */

ecclResult_t gathering_open(struct gathering *gathering, struct reactor *reactor, int listen_socket,
                            const struct secret *token, struct error *error) {
  static const struct listener_events events = {admit, refuse_version, report_exhaustion};
  memset(gathering, 0, sizeof *gathering);
  gathering->lock = -1;
  ties_init(&gathering->ties, reactor, hear, hear_failure);
  trigger_init(&gathering->warning, reactor, warn);
  trigger_init(&gathering->deadline, reactor, time_out);
  return listener_open(&gathering->listener, reactor, listen_socket, token, &events, error);
}

bool gathering_step(struct gathering *gathering, int64_t deadline) {
  bool stepped = reactor_step(gathering->ties.reactor, deadline);
  listener_set_full(&gathering->listener, gathering->ties.count >= MAX_TIES);
  bool has_failed = gathering->failure.result != ecclSuccess;
  if (has_failed && gathering->callers >= gathering->expected_callers)
    stop_listening(gathering);
  if (!gathering->ties.count && !gathering->listener.events)
    gathering->phase = GATHERING_OVER;
  else if (!gathering->ties.count && has_failed)
    gathering->phase = GATHERING_FAILED;
  return stepped;
}

void gathering_dismiss(struct gathering *gathering) {
  struct error failure;
  error_describe(&failure, ecclRemoteError, "the process that made the id gave up start-up");
  fail(gathering, &failure);
  stop_listening(gathering);
}

void gathering_close(struct gathering *gathering) {
  stop_listening(gathering);
  ties_close(&gathering->ties);
  trigger_drop(&gathering->warning);
  trigger_drop(&gathering->deadline);
  roster_free(&gathering->roster);
}
