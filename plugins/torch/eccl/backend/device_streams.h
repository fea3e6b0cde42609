// A communicator's library streams on a device's queues. They are kept, since each may pin memory.
#pragma once

#include "accelerator.h"

#include <mutex>
#include <unordered_map>
#include <vector>

namespace eccl {

class DeviceStreams {
public:
  Stream for_collectives(const c10::Stream &torch_stream);
  // One that nobody else uses for as long as it is held.
  Stream for_p2p(const c10::Stream &torch_stream);

  // Keeps the work that comes to `queue` from now on waiting for `event`.
  void hold(const c10::Stream &torch_stream, const Event &event);

private:
  struct LibraryStreams {
    Stream collectives, holding;
    std::vector<Stream> p2p;
  };

  std::mutex mutex_;
  std::unordered_map<c10::Stream, LibraryStreams> streams_;
};

} // namespace eccl
