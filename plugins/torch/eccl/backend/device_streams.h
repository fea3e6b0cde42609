// A communicator's library streams on a device's queues. They are kept, since each may pin memory.
#pragma once

#include "accelerator.h"

#include <mutex>
#include <unordered_map>
#include <vector>

namespace eccl {

class DeviceStreams {
public:
  Stream for_collectives(const c10::Stream &queue);
  // One that nobody else uses for as long as it is held.
  Stream for_messages(const c10::Stream &queue);

  // Keeps the work that comes to `queue` from now on waiting for `event`.
  void hold(const c10::Stream &queue, const Event &event);

private:
  struct OnQueue {
    Stream collectives, holder;
    std::vector<Stream> messages;
  };

  std::mutex mutex_;
  std::unordered_map<c10::Stream, OnQueue> queues_;
};

} // namespace eccl
