// Identifies the thread that owns a coalescing block or a callback, for the scheduler and the
// sequencer.
#pragma once

#include <atomic>
#include <cstdint>

namespace eccl {

// The system reuses thread ids, so a new thread could inherit a block that an old thread left open.
// These ids are never reused.
inline uint64_t unique_thread_id() {
  static std::atomic<uint64_t> threads = 0;
  thread_local const uint64_t number = threads++;
  return number;
}

} // namespace eccl
