#include "bootstrap/rendezvous.h"

#include "bootstrap/member.h"
#include "bootstrap/root.h"

#include <errno.h>
#include <string.h>

/* The root keeps the same deadline and can name the missing ranks, so let it speak first. */
#define ROOT_GRACE (1 * SECOND)
/* How long a rank stays to pass on a failure. A death must be reported within a second, whereas a
 * mistake is worth a wait for the ranks that start late. */
#define STAY_AFTER_DEATH (400 * MILLISECOND)
#define STAY_AFTER_MISTAKE (2 * SECOND)
#define WATCH_INTERVAL (20 * MILLISECOND)

ecclResult_t rendezvous_check_id(const ecclUniqueId *id, struct error *error) {
  struct credentials credentials;
  memcpy(&credentials, id, sizeof credentials);
  if (credentials.magic != WIRE_MAGIC)
    return error_set(error, ecclInvalidArgument, "the id did not come from ecclGetUniqueId");
  if (credentials.version != WIRE_VERSION)
    return error_set(error, ecclInvalidArgument,
                     "the id is of protocol version %u and this library speaks version %d; use one "
                     "release on all ranks",
                     credentials.version, WIRE_VERSION);
  return ecclSuccess;
}

static bool step(struct member *member, struct deadline *patience) {
  int64_t until = deadline_poll(patience);
  if (!until)
    return false;
  const struct watch *watch = &member->rendezvous->watch;
  bool watches = watch->check && !member->infos && !member->is_concluded;
  struct error error;
  if (watches && watch->check(watch->argument, &error))
    member_fail(member, &error, ecclRemoteError);
  else
    reactor_step(&member->reactor,
                 watches ? clock_earlier(until, clock_now() + WATCH_INTERVAL) : until);
  return true;
}

/* Returns whether the idle function cancelled it. */
static bool await_conclusion(struct member *member, bool lacks_port) {
  struct deadline patience = {.idle = member->rendezvous->idle};
  int64_t deadline = member->deadline == NEVER ? NEVER : member->deadline + ROOT_GRACE;
  /* The port's holder may be a second rank 0, which then says so, or a program that never will. */
  int64_t port_deadline = clock_earlier(deadline, clock_now() + STAY_AFTER_MISTAKE);
  do
    patience.time = lacks_port && !member->has_reached_root ? port_deadline : deadline;
  while (!member->is_concluded && step(member, &patience));

  struct error error;
  if (patience.cancelled) {
    (void)error_cancelled(&error);
    member_fail(member, &error, ecclRemoteError);
    return true;
  }
  if (!member->is_concluded)
    member_time_out(member);
  if (lacks_port && !member->has_reached_root) {
    connector_stop(&member->root_connector);
    error_describe(&member->outcome, ecclSystemError,
                   "port %d of ECCL_COMM_ID is in use by another program or job",
                   member->id.root.port);
  }
  return false;
}

static void take_leave(struct member *member, struct root *root, bool was_cancelled) {
  ecclResult_t result = member->outcome.result;
  bool is_urgent = was_cancelled || result == ecclRemoteError || result == ecclTimeout ||
                   member->rendezvous->watch.check;
  struct deadline patience = {
      .time = clock_now() + (is_urgent ? STAY_AFTER_DEATH : STAY_AFTER_MISTAKE),
      .idle = was_cancelled ? (struct idle_function){0} : member->rendezvous->idle};
  while (member_has_more_to_say(member) && step(member, &patience)) {
  }
  member_close(member);
  if (was_cancelled || result == ecclTimeout)
    patience.time = 0;
  if (root && result == ecclSuccess)
    root_finish(root);
  else if (root)
    root_release(root, &patience);
}

/* With a `reason`, the rank comes only to say that it has failed. */
static ecclResult_t attend(struct rendezvous *rendezvous, const struct error *reason,
                           struct error *error) {
  struct unique_id id;
  memcpy(&id, rendezvous->id, sizeof id);
  bool starts_root = id.is_standing && rendezvous->rank == 0;
  struct root *root = id.is_standing ? NULL : root_claim(&id);
  if (starts_root)
    TRY(root_start_standing(&id, &root, error));
  struct member member;
  if (member_open(&member, rendezvous, root != NULL, error)) {
    if (root)
      root_finish(root);
    rendezvous->went_unheard = true;
    return error->result;
  }
  if (reason)
    member_fail(&member, reason, ecclRemoteError);
  take_leave(&member, root, !reason && await_conclusion(&member, starts_root && !root));
  errno = member.root_connector.reason;
  rendezvous->went_unheard = !member.has_reached_root && socket_lacks_resources();
  *error = member.outcome;
  return error->result;
}

ecclResult_t rendezvous_join(struct rendezvous *rendezvous, struct error *error) {
  return attend(rendezvous, NULL, error);
}

void rendezvous_withdraw(const struct rendezvous *rendezvous, const struct error *reason) {
  static const struct settings defaults;
  struct credentials credentials;
  memcpy(&credentials, rendezvous->id, sizeof credentials);
  struct peer_info info = {0};
  struct error ignored;
  if (rendezvous->size == 1 || credentials.magic != WIRE_MAGIC ||
      random_fill(&info.table_id, sizeof info.table_id, &ignored))
    return;
  host_describe(&defaults, &info.host);
  struct rendezvous withdrawal = *rendezvous;
  withdrawal.own_info = &info;
  attend(&withdrawal, reason, &ignored);
}
