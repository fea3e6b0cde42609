#pragma once

#include <atomic>
#include <cstdint>

namespace eccl {

// Unlike a thread's id, it does not pass to a later thread along with what this one left open.
inline uint64_t unique_thread_id() {
  static std::atomic<uint64_t> threads = 0;
  thread_local const uint64_t number = threads++;
  return number;
}

} // namespace eccl
