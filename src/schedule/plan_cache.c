#include "schedule/plan_cache.h"

#include "api/buffers.h"
#include "core/progress.h"
#include "schedule/cached_plan.h"

#include <stdlib.h>

struct shortcut {
  struct shortcut_key key;
  struct route *route;
  size_t input_bytes, output_bytes;
  uintptr_t distance; /* from output to input in the call that was checked, which may be in place */
  struct call call;
};

static struct shortcut **place_of(struct ecclComm *comm, const struct shortcut_key *key) {
  uint64_t mixed =
      (key->count * 8 + key->what + (key->what >> 29) + key->how) * UINT64_C(0x9e3779b97f4a7c15);
  /* Calls that differ only in their root do not push each other out. */
  return &comm->shortcuts[((mixed & UINT32_MAX) >> 24) % COMM_SHORTCUTS ^
                          (key->how >> 32) % COMM_SHORTCUTS];
}

static bool is_for(const struct shortcut *shortcut, const struct shortcut_key *key) {
  return shortcut && shortcut->key.count == key->count && shortcut->key.what == key->what &&
         shortcut->key.how == key->how;
}

static bool suits(const struct shortcut *shortcut, const void *send, const void *recv) {
  if ((shortcut->input_bytes && !send) || (shortcut->output_bytes && !recv))
    return false;
  return (uintptr_t)send - (uintptr_t)recv == shortcut->distance ||
         !bytes_overlap(send, shortcut->input_bytes, recv, shortcut->output_bytes);
}

__attribute__((noinline)) static ecclResult_t finish(struct ecclComm *comm, const struct call *call,
                                                     const void *input, void *output,
                                                     struct position stop, struct error *error) {
  struct operation operation = {.comm = comm, .request = {REQUEST_COLLECTIVE, .call = *call}};
  operation.request.call.input = input;
  operation.request.call.output = output;
  return operation_resume(&operation, stop, error);
}

ecclResult_t shortcut_take(struct ecclComm *comm, const struct shortcut_key *key, const void *send,
                           void *recv, struct error *error) {
  const struct shortcut *shortcut = *place_of(comm, key);
  if (!is_for(shortcut, key) || !suits(shortcut, send, recv) || !express_is_open(comm->context) ||
      comm_check_usable(comm, error) || progress_check_may_block(error))
    return ecclInProgress;
  const void *input = buffer_address(send);
  void *output = buffer_address(recv);
  struct position stop;
  if (express_follow(comm->context, shortcut->route, input, output, &stop))
    return ecclSuccess;
  return finish(comm, &shortcut->call, input, output, stop, error);
}

static void forget(struct shortcut **shortcut) {
  if (*shortcut)
    free((*shortcut)->route);
  free(*shortcut);
  *shortcut = NULL;
}

static void learn(struct ecclComm *comm, const struct shortcut_key *key, const struct call *call) {
  struct route *route = express_compile(comm->context, call);
  struct shortcut *shortcut = route ? malloc(sizeof *shortcut) : NULL;
  if (!shortcut) {
    free(route);
    return;
  }
  *shortcut = (struct shortcut){*key,
                                route,
                                call->input_blocks.total * call->element_size,
                                call->output_blocks.total * call->element_size,
                                (uintptr_t)call->input - (uintptr_t)call->output,
                                *call};
  forget(place_of(comm, key));
  *place_of(comm, key) = shortcut;
}

ecclResult_t shortcut_run_and_learn(struct operation *operation, const struct shortcut_key *key,
                                    struct error *error) {
  struct ecclComm *comm = operation->comm;
  comm_hold(comm);
  ecclResult_t result = operation_run(operation, error);
  if (result == ecclSuccess && !comm->context->shared->finalized)
    learn(comm, key, &operation->request.call);
  comm_drop(comm);
  return result;
}

void shortcuts_free(struct ecclComm *comm) {
  for (int i = 0; i < COMM_SHORTCUTS; i++)
    forget(&comm->shortcuts[i]);
}
