// The event of one call in PyTorch's profiler. An event that ends after its profiler has stopped
// writes to freed memory, so the package ends all open events before a profiler stops. Any thread
// may call these functions.
#pragma once

#include <functional>

namespace eccl {

class ProfilerEvent {
public:
  // `ending` is empty if nothing is being profiled.
  explicit ProfilerEvent(std::function<void()> ending);
  ProfilerEvent(const ProfilerEvent &) = delete;
  ProfilerEvent &operator=(const ProfilerEvent &) = delete;
  ~ProfilerEvent() {
    end();
  }

  bool is_recorded() const {
    return is_recorded_;
  }
  // Does nothing if the event has ended.
  void end() const;

private:
  const bool is_recorded_;
};

void end_profiler_events();

} // namespace eccl
