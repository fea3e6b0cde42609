#include "callbacks.h"

#include "python_api.h"

namespace eccl {
namespace {

struct FutureCall {
  uint64_t batch; // the batch's number, or 0 if the future is not ECCL's
  const Communicator *group;
  bool has_p2p;
  std::optional<c10::Device> device; // empty for the CPU
};

thread_local FutureCall latest_future;
thread_local std::optional<Sequencer::Blocked> blocked_on_future;

} // namespace

void record_future(const Batch &batch, std::optional<c10::Device> device) {
  latest_future = {batch.number(), batch.info().group, batch.info().has_p2p, device};
}

FAST_FUNCTION(forget_future) {
  latest_future.batch = 0;
  return PyLong_FromLong(0);
}

// Returns what record_future has recorded on this thread since forget_future, or else None.
FAST_FUNCTION(describe_future) {
  const FutureCall call = latest_future;
  if (call.batch == 0)
    return Py_BuildValue("");
  using Number = unsigned long long;
  return Py_BuildValue("(K)(K)iz", Number{call.batch},
                       Number{reinterpret_cast<uintptr_t>(call.group)}, call.has_p2p ? 1 : 0,
                       call.device ? call.device->str().c_str() : nullptr);
}

// The callback of a future of ECCL's, whose first argument is a callback's number. The main thread
// may complete the future, and in Python code a signal's exception would get in before this call.
FAST_FUNCTION(future_completed) {
  Sequencer::get().mark_ready(reinterpret_cast<uintptr_t>(PyLong_AsVoidPtr(arguments[0])));
  return Py_BuildValue("");
}

#pragma GCC visibility push(default)
extern "C" {

uint64_t eccl_torch_attach(const Communicator *const *groups, size_t count, bool waits_for_p2p,
                           Sequencer::RunCallback run) {
  return Sequencer::get().attach({groups, count}, waits_for_p2p, run);
}

uint64_t eccl_torch_reserve(Sequencer::RunCallback run) {
  return Sequencer::get().reserve(run);
}

bool eccl_torch_mark_ready(uint64_t callback) {
  return Sequencer::get().mark_ready(callback);
}

// Returns null if the calling callback may wait for the batch.
const char *eccl_torch_wait_error(uint64_t batch) {
  return Sequencer::get().is_deferred_by_caller(batch) ? Sequencer::later_collective_error
                                                       : nullptr;
}

void eccl_torch_set_blocked(bool is_blocked) {
  if (is_blocked)
    blocked_on_future.emplace(Sequencer::Blocked::future);
  else
    blocked_on_future.reset();
}
}
#pragma GCC visibility pop

} // namespace eccl
