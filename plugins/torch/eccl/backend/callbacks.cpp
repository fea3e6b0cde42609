#include "callbacks.h"

#include <array>

namespace eccl {
namespace {

// _FutureCall in callbacks.py must have the same fields.
struct FutureCall {
  uint64_t batch; // the batch's number, or 0 if the future is not ECCL's
  const Communicator *group;
  bool has_p2p;
  std::array<char, 64> device; // empty for the CPU
};

thread_local FutureCall latest_future;
thread_local std::optional<Sequencer::Blocked> blocked_on_future;

} // namespace

void record_future(const Batch &batch, std::optional<c10::Device> device) {
  latest_future = {batch.number(), batch.info().group, batch.info().has_p2p, {}};
  if (device)
    device->str().copy(latest_future.device.data(), latest_future.device.size() - 1);
}

#pragma GCC visibility push(default)
extern "C" {

// Clears and returns this thread's record, which record_future fills.
const void *eccl_torch_expect_future() {
  latest_future.batch = 0;
  return &latest_future;
}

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
