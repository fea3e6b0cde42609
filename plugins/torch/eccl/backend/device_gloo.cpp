#include "device_gloo.h"

#include "python_operators.h"
#include "scheduler.h"

#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

namespace eccl {
namespace {

class BothBarriers : public c10d::Work {
public:
  BothBarriers(WorkPointer first, WorkPointer second)
      : c10d::Work(-1, c10d::OpType::BARRIER), first_(std::move(first)),
        second_(std::move(second)) {}

  bool isCompleted() override {
    return first_->isCompleted() && second_->isCompleted();
  }
  bool wait(std::chrono::milliseconds timeout) override {
    return first_->wait(timeout) && second_->wait(timeout);
  }
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override {
    c10::List<c10::intrusive_ptr<c10::ivalue::Future>> both(
        c10::FutureType::create(c10::AnyType::get()));
    both.push_back(first_->getFuture());
    both.push_back(second_->getFuture());
    return c10::collectAll(both);
  }

private:
  const WorkPointer first_, second_;
};

} // namespace

WorkPointer both_barriers(const WorkPointer &first, const WorkPointer &second) {
  return c10::make_intrusive<BothBarriers>(first, second);
}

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
