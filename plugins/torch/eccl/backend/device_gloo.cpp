#include "device_gloo.h"

#include "python_operators.h"

#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

namespace eccl {

c10d::Backend &DeviceGloo::get(std::chrono::milliseconds timeout) {
  const std::lock_guard lock(creation_mutex_);
  if (!backend_) {
    const auto empty_group = c10::make_intrusive<c10d::ProcessGroup>(
        c10::make_intrusive<c10d::PrefixStore>("devices", store_), rank_, size_);
    call_python("eccl::add_gloo", {empty_group, rank_, size_, timeout.count()});
    backend_ = empty_group->getBackend(c10::kCPU);
    created_ = backend_.get();
  }
  return *backend_;
}

} // namespace eccl
