#include "issue.h"

#include "announcement.h"
#include "collectives.h"
#include "sequencer.h"
#include "signals.h"
#include "task_queue.h"

#include <c10/util/ScopeExit.h>

namespace eccl {
namespace {

template <class Issue>
ecclResult_t with_timeout(const Operation &operation, ecclStream_t stream, const Issue &issue) {
  if (!operation.timeout)
    return issue();
  ecclStreamSetTimeout(stream, to_timeout_ms(*operation.timeout));
  const ecclResult_t result = issue();
  ecclStreamSetTimeout(stream, ECCL_CONFIG_UNDEF_INT);
  return result;
}

ecclResult_t make_calls(const Operation &operation, Communicator &communicator,
                        Communicator::Handle &handle, ecclStream_t stream) {
  ecclComm_t comm = handle.comm;
  if (!operation.is_collective() && operation.peer != any_rank)
    if (const ecclResult_t result = communicator.find_pair(handle, operation.peer, &comm))
      return result;
  return with_timeout(operation, stream, [&] {
    for (const Operation::Call &call : operation.calls)
      if (const ecclResult_t result = call(comm, stream))
        return result;
    return ecclSuccess;
  });
}

// A lone collective matches one that another rank has not coalesced, so it is announced likewise.
// The group's own stream takes the announcement, since a batch's messages must not wait for it.
ecclResult_t announce_lone_collective(c10::ArrayRef<Operation> operations,
                                      Communicator::Handle &handle, bool blocks) {
  const Operation *lone = nullptr;
  size_t collectives = 0;
  for (const Operation &operation : operations)
    if (operation.is_collective() && !operation.calls.empty()) {
      lone = &operation;
      collectives += operation.calls.size();
    }
  if (collectives != 1 || !lone->announcement)
    return ecclSuccess;
  ecclStream_t stream = blocks ? nullptr : handle.collectives.get();
  return with_timeout(*lone, stream, [&] {
    return announce(*lone->announcement, &logical_order, handle.unread_layouts.data(), handle.comm,
                    stream);
  });
}

ecclResult_t issue_group(c10::ArrayRef<Operation> operations, Communicator &communicator,
                         Communicator::Handle &handle, ecclStream_t stream) {
  std::vector<const Operation *> by_peer;
  by_peer.reserve(operations.size());
  for (const Operation &operation : operations)
    by_peer.push_back(&operation);
  std::stable_sort(by_peer.begin(), by_peer.end(),
                   [](const Operation *a, const Operation *b) { return a->peer < b->peer; });
  ecclGroupStart();
  // The loop goes on after a rejected call, so that every collective gets its sequence number.
  ecclResult_t result = ecclSuccess;
  for (const Operation *operation : by_peer)
    if (const ecclResult_t refusal = make_calls(*operation, communicator, handle, stream))
      result = refusal;
  const ecclResult_t of_group = ecclGroupEnd();
  if (of_group != ecclSuccess)
    return of_group;
  // If a pair communicator could not be created, the other calls still run and use their tensors.
  if (result != ecclSuccess)
    ecclStreamSynchronize(stream);
  return result;
}

} // namespace

ecclResult_t issue(c10::ArrayRef<Operation> operations, Communicator &communicator,
                   Communicator::Handle &handle, ecclStream_t stream) {
  if (const ecclResult_t result = announce_lone_collective(operations, handle, stream == nullptr))
    return result;
  if (operations.size() == 1 && operations[0].calls.size() == 1)
    return make_calls(operations[0], communicator, handle, stream);
  return issue_group(operations, communicator, handle, stream);
}

void skip(c10::ArrayRef<Operation> operations, Communicator::Handle &handle,
          bool is_next_in_order) {
  for (const Operation &operation : operations) {
    ecclComm_t comm = handle.comm;
    if (operation.is_collective() ? !is_next_in_order
                                  : operation.peer == any_rank ||
                                        ecclCommPair(comm, operation.peer, &comm) == ecclSuccess)
      ecclCommRevoke(comm, 0);
  }
  if (is_next_in_order &&
      std::any_of(operations.begin(), operations.end(), std::mem_fn(&Operation::is_collective))) {
    issue_placeholder(handle.comm, handle.collectives.get());
    handle.collectives.note_use();
  }
}

// Only a stream can give a call its own timeout.
bool may_run_inline(const Operation &operation, Communicator::Handle &handle) {
  return !operation.timeout && (!operation.is_collective() || handle.collectives.is_idle());
}

void run_inline(Operation &operation, Communicator &communicator, Communicator::Handle &handle) {
  allow_concurrent_tasks(); // a callback that C++ code has attached runs within a task
  const Sequencer::Blocked blocked(operation.is_collective() ? Sequencer::Blocked::collective
                                                             : Sequencer::Blocked::p2p);
  if (const auto error = catch_error("read an input", [&] { operation.run_prologues(); })) {
    skip(operation, handle, true);
    std::rethrow_exception(error);
  }
  const int must_complete = operation.is_receive() ? 0 : 1;
  handle.blocking_calls += must_complete;
  const auto uncount = c10::make_scope_exit([&] { handle.blocking_calls -= must_complete; });
  bool is_counted = false;
  const auto count_receive = [&] {
    if (operation.is_receive() && !std::exchange(is_counted, true))
      communicator.count_blocked_receives(1);
  };
  const auto call = [&] {
    const ecclResult_t result = issue(operation, communicator, handle, nullptr);
    if (is_counted)
      communicator.count_blocked_receives(-1);
    return result;
  };
  check(interruptibly(call, count_receive));
  raise_if(catch_error("store a result", [&] { operation.run_epilogues(); }));
}

} // namespace eccl
