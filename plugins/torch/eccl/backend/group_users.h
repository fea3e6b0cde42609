// Records which threads issue a group's collectives, so that the sequencer can tell a group that
// its creator shares with other threads from one that it has handed over to them.
#pragma once

#include "thread_id.h"

namespace eccl {

class GroupUsers {
public:
  void record(uint64_t thread) {
    (thread == creator_ ? has_creator_ : has_others_).store(true, std::memory_order_relaxed);
  }
  // Only the creator can qualify. If two threads deferred each other's collectives, ranks that run
  // them in opposite orders would deadlock.
  bool is_kept_by(uint64_t thread) const {
    return thread == creator_ && (has_creator_ || !has_others_);
  }

private:
  const uint64_t creator_ = unique_thread_id();
  std::atomic<bool> has_creator_ = false, has_others_ = false;
};

} // namespace eccl
