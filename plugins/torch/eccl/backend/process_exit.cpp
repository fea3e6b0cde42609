#include "process_exit.h"

#include "late_threads.h"
#include "per_process.h"
#include "prune.h"
#include "sequencer.h"
#include "task_queue.h"

#include <thread>

namespace eccl {
namespace {

// This is long enough for a last call that the peers also make, and too short to look like a hang.
constexpr Milliseconds exit_grace_period(500);

struct Registry {
  std::mutex mutex;
  std::vector<std::weak_ptr<Communicator>> communicators;
  std::vector<std::shared_ptr<Communicator::Handle>> kept_handles;
  std::atomic<bool> is_exiting = false;
};

} // namespace

void register_for_exit(const std::shared_ptr<Communicator> &communicator) {
  auto &registry = per_process<Registry>();
  const std::lock_guard lock(registry.mutex);
  append_and_prune(registry.communicators, std::weak_ptr(communicator),
                   [](const auto &registered) { return registered.expired(); });
}

void prepare_for_exit() {
  auto &registry = per_process<Registry>();
  std::unique_lock lock(registry.mutex);
  registry.is_exiting = true;
  const auto communicators = registry.communicators;
  lock.unlock();

  const auto deadline = Clock::now() + exit_grace_period;
  for (const auto &registered : communicators) {
    const auto communicator = registered.lock();
    if (const auto handle = communicator ? communicator->handle_if_open() : nullptr) {
      registry.kept_handles.push_back(handle);
      Sequencer::get().wait_for_deferred_calls(*communicator, deadline);
      communicator->drain(*handle, deadline);
      while (handle->blocking_calls > 0 && Clock::now() < deadline) // those of daemon threads
        std::this_thread::sleep_for(Milliseconds(1));
    }
  }
  stop_tasks(Clock::now() + exit_grace_period);
  suspend_late_threads();
}

void abort_before_exit() {
  prepare_for_exit();
  for (const auto &handle : per_process<Registry>().kept_handles)
    ecclCommAbort(std::exchange(handle->comm, nullptr));
}

bool is_exiting() {
  return per_process<Registry>().is_exiting;
}

} // namespace eccl
