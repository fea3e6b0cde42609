#include "fault/state.h"

#include <assert.h>
#include <stdlib.h>

bool fault_create(struct comm_shared *shared) {
  struct fault *fault = shared->fault = calloc(1, sizeof *fault);
  if (!fault)
    return false;
  fault->first_dead = fault->informed[0] = fault->informed[1] = -1;
  task_init(&fault->detector, NULL, shared);
  return true;
}

bool fault_bind(struct comm_shared *shared, int size) {
  shared->fault->rank_states = calloc((size_t)size, sizeof *shared->fault->rank_states);
  return shared->fault->rank_states != NULL;
}

void fault_free(struct fault *fault) {
  if (!fault)
    return;
  assert(!task_is_scheduled(&fault->detector));
  free(fault->rank_states);
  free(fault->watchdog_peers);
  free(fault);
}

bool fault_create_context(struct comm_context *context) {
  if (!(context->fault = calloc(1, sizeof *context->fault)))
    return false;
  if (context->is_pair)
    context->error = context->shared->fault->revocation;
  context->fault->result_for_peers = ecclRemoteError;
  return true;
}

void fault_free_context(struct context_fault *fault) {
  free(fault);
}

void fault_describe_finalized(const struct comm_shared *shared, int rank, struct error *error) {
  char who[PEER_TEXT_SIZE];
  error_describe(
      error, ecclRemoteError,
      "%s has left: it finalized or is destroying the communicator, without a matching call",
      comm_shared_peer_text(shared, rank, who));
}

void fault_describe_peer(const struct comm_shared *shared, int peer, struct error *error) {
  char text[PEER_TEXT_SIZE];
  const char *who = comm_shared_peer_text(shared, peer, text);
  enum peer_status status = comm_shared_peer_status(shared, peer);
  int rank = shared->parent.rank;
  if (status == PEER_LEFT)
    error_describe(error, ecclRemoteError, "%s has left: it destroyed the communicator or exited",
                   who);
  else if (fault_is_lost(shared, peer))
    error_describe(
        error, ecclRemoteError,
        "%s is lost: its host has not answered for ECCL_HOST_TIMEOUT, and may be down, cut "
        "off, or on no shared network (see ECCL_SOCKET_IFNAME)",
        who);
  else if (fault_is_listed(shared, peer))
    error_describe(error, ecclRemoteError, "%s died", who);
  else if (status == PEER_ENDED)
    error_describe(error, ecclRemoteError,
                   "%s has left or died: its process no longer accepts connections", who);
  else if (status == PEER_UNREACHABLE)
    error_describe(error, ecclRemoteError,
                   "%s cannot be reached from rank %d: none of its addresses leads to it (see "
                   "ECCL_SOCKET_IFNAME)",
                   who, rank);
  else if (status != PEER_PRESENT)
    error_describe(error, ecclRemoteError,
                   "the connection broke between rank %d and %s, which is not known to have died",
                   rank, who);
  else
    fault_describe_finalized(shared, peer, error);
}
