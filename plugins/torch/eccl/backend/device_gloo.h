// The real Gloo backend of a group that stands in for Gloo, which gets the collectives on device
// tensors. It is created by the first such call, since most groups never see one. Any thread may
// use it.
#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/Store.hpp>

#include <mutex>

namespace eccl {

class DeviceGloo {
public:
  DeviceGloo(c10::intrusive_ptr<c10d::Store> store, int rank, int size)
      : store_(std::move(store)), rank_(rank), size_(size) {}

  // The first call waits for all ranks.
  c10d::Backend &get(std::chrono::milliseconds timeout);
  // Returns null before that.
  c10d::Backend *if_created() const {
    return created_;
  }

private:
  const c10::intrusive_ptr<c10d::Store> store_;
  const int rank_, size_;
  std::mutex creation_mutex_;
  c10::intrusive_ptr<c10d::Backend> backend_;
  std::atomic<c10d::Backend *> created_ = nullptr;
};

// Returns a Work that completes when both have.
c10::intrusive_ptr<c10d::Work> both_barriers(const c10::intrusive_ptr<c10d::Work> &first,
                                             const c10::intrusive_ptr<c10d::Work> &second);

} // namespace eccl
