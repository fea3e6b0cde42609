// Caches one communicator's library streams for each PyTorch device stream, because every library
// stream may allocate pinned memory. Batch calls it on any thread; the cache belongs to `mutex_`.
#pragma once

#include "accelerator.h"

#include <mutex>
#include <unordered_map>
#include <vector>

namespace eccl {

class DeviceStreams {
public:
  Stream for_collectives(const c10::Stream &torch_stream);
  // Returns an idle stream, which no other batch gets while the caller owns it.
  Stream for_p2p(const c10::Stream &torch_stream);

  // Makes all later work on `torch_stream` wait for `event`.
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
