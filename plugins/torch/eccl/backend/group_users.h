// Records which threads issue a group's collectives, so that the sequencer can tell a group that
// its creator shares with other threads from one that it has handed over to them.
#pragma once

#include <atomic>
#include <cstdint>

namespace eccl {

class GroupUsers {
public:
  void set_creator(uint64_t thread) {
    creator_ = thread;
  }
  void record(uint64_t thread) {
    (thread == creator_ ? has_creator_ : has_others_).store(true, std::memory_order_relaxed);
  }
  // Only the creator can qualify, which is usually one thread for all groups. Two threads that
  // defer each other's collectives time out if the ranks run them in opposite orders.
  bool is_kept_by(uint64_t thread) const {
    return thread == creator_ && (has_creator_ || !has_others_);
  }

private:
  uint64_t creator_ = 0;
  std::atomic<bool> has_creator_ = false, has_others_ = false;
};

} // namespace eccl
