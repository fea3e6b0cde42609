#include "profiler_event.h"

#include "per_process.h"

#include <mutex>
#include <unordered_map>

namespace eccl {
namespace {

// An ending runs with the mutex, so that no profiler stops meanwhile. It is destroyed without the
// mutex, since that may need the GIL.
struct OpenEvents {
  using Endings = std::unordered_map<const ProfilerEvent *, std::function<void()>>;
  std::mutex mutex;
  Endings endings;
};

} // namespace

ProfilerEvent::ProfilerEvent(std::function<void()> ending) : is_recorded_(ending != nullptr) {
  if (!is_recorded_)
    return;
  auto &events = per_process<OpenEvents>();
  const std::lock_guard lock(events.mutex);
  events.endings.emplace(this, std::move(ending));
}

void ProfilerEvent::end() const {
  if (!is_recorded_)
    return;
  auto &events = per_process<OpenEvents>();
  OpenEvents::Endings::node_type ended;
  const std::lock_guard lock(events.mutex);
  ended = events.endings.extract(this);
  if (ended)
    ended.mapped()();
}

void end_profiler_events() {
  auto &events = per_process<OpenEvents>();
  OpenEvents::Endings ended;
  const std::lock_guard lock(events.mutex);
  ended.swap(events.endings);
  for (const auto &entry : ended)
    entry.second();
}

} // namespace eccl
