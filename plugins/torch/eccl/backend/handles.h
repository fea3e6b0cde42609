// Shared owners for the library's streams and events, and conversions of timeouts. All of the
// backend uses them.
#pragma once

#include "errors.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <memory>

namespace eccl {

using Clock = std::chrono::steady_clock;
using Milliseconds = std::chrono::milliseconds;

using Stream = std::shared_ptr<ecclStream>; // the last owner waits for the stream's work
using Event = std::shared_ptr<ecclEvent>;

inline Stream make_stream() {
  ecclStream_t stream = nullptr;
  check(ecclStreamCreate(&stream));
  return {stream, ecclStreamDestroy};
}

// A stream that knows cheaply whether it is idle, since asking the library takes its lock.
class CountedStream {
public:
  ecclStream_t get() const {
    return stream_.get();
  }
  // Call this after issuing calls on the stream.
  void note_use() {
    uses_++;
  }
  bool is_idle() {
    const uint64_t uses = uses_;
    if (uses == uses_when_idle_)
      return true;
    if (ecclStreamQuery(get()) == ecclInProgress)
      return false;
    uses_when_idle_ = uses;
    return true;
  }

private:
  const Stream stream_ = make_stream();
  std::atomic<uint64_t> uses_ = 0, uses_when_idle_ = 0;
};

inline Event make_event() {
  ecclEvent_t event = nullptr;
  check(ecclEventCreate(&event));
  return {event, ecclEventDestroy};
}

inline int to_timeout_ms(Milliseconds time) {
  return static_cast<int>(std::clamp<Milliseconds::rep>(time.count(), 0, INT_MAX));
}

// A timeout of 0 means that there is no deadline.
inline Clock::time_point deadline_after(Milliseconds timeout) {
  return timeout.count() > 0 ? Clock::now() + Milliseconds(to_timeout_ms(timeout))
                             : Clock::time_point::max();
}

inline Milliseconds time_until(Clock::time_point deadline) {
  return std::max(std::chrono::ceil<Milliseconds>(deadline - Clock::now()), Milliseconds(0));
}

} // namespace eccl
