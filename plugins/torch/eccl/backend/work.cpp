#include "work.h"

#include "signals.h"

#include <ATen/record_function.h>

namespace eccl {

Work::Work(const Operation &operation)
    : c10d::Work(operation.rank, operation.type, at::hasCallbacks() ? operation.title : nullptr,
                 at::hasCallbacks() ? std::optional(operation.inputs) : std::nullopt),
      title_(operation.title), peer_(operation.peer), status_(operation.status),
      results_(operation.results), is_profiled_(recordFunctionEndCallback_ != nullptr) {}

Work::~Work() {
  try {
    if (batch_)
      batch_->detach();
  } catch (const std::exception &) {
    batch_.reset(); // waits instead
  }
}

void Work::record_outcome() {
  std::call_once(outcome_recorded_, [this] { finish(batch_->error()); });
}

void Work::keep_profile_accurate() {
  if (!is_profiled_)
    return;
  if (batch_->is_finished())
    record_outcome();
  else
    batch_->when_finished(
        [self = c10::intrusive_ptr<Work>::reclaim_copy(this)] { self->record_outcome(); });
}

bool Work::isCompleted() {
  if (!batch_->wait(Milliseconds(0)))
    return false;
  record_outcome();
  const auto future = existing_future();
  return !future || future->completed();
}

bool Work::wait(Milliseconds timeout) {
  // Only the host can keep a time limit, or learn who sent a message.
  if (timeout.count() <= 0 && peer_ != Operation::any_rank && batch_->hold_current_queue())
    return true;
  const auto limit = timeout.count() > 0 ? std::optional(timeout) : std::nullopt;
  const auto deadline =
      limit ? Clock::now() + Milliseconds(to_library(*limit)) : Clock::time_point::max();
  require(batch_->wait(limit) && wait_for_future(deadline), "ECCL timeout in ", title_,
          ": Timed out waiting ", timeout.count(),
          "ms. The operation goes on, and can be waited for again.");
  record_outcome();
  raise_if(batch_->error());
  synchronize();
  return true;
}

int Work::sourceRank() const {
  require(status_ != nullptr, title_, " has no source rank");
  if (peer_ != Operation::any_rank)
    return peer_;
  require(batch_->is_finished(), "the source rank is unknown until the receive has completed");
  raise_if(batch_->error());
  return status_->source;
}

std::vector<at::Tensor> Work::result() {
  require(batch_->wait(Milliseconds(0)), title_, " has no result until it has completed");
  raise_if(batch_->error());
  return results_;
}

// ---- Futures ----

c10::intrusive_ptr<c10::ivalue::Future> Work::existing_future() {
  const std::lock_guard lock(mutex_);
  return future_;
}

// A future can wait long for its turn behind other callbacks, and its own wait has no way out.
bool Work::wait_for_future(Clock::time_point deadline) {
  const auto future = existing_future();
  if (!future)
    return true;
  const auto wait_until = [this](Clock::time_point time) {
    std::unique_lock lock(mutex_);
    return cv_.wait_until(lock, time, [this] { return is_future_due_; });
  };
  if (!future->completed() && !wait_interruptibly(deadline, wait_until))
    return false;
  future->wait();
  return true;
}

void Work::announce_future() {
  const std::lock_guard lock(mutex_);
  is_future_due_ = true;
  cv_.notify_all();
}

void Work::complete(c10::ivalue::Future &future) {
  record_outcome();
  announce_future();
  if (const auto error = batch_->error())
    future.setError(error);
  else
    future.markCompleted(results_);
}

c10::intrusive_ptr<c10::ivalue::Future> Work::getFuture() {
  // A future that knows the device orders its callbacks' work before that of its waiters.
  std::vector<c10::Device> devices;
  if (!results_.empty() && !results_[0].is_cpu())
    devices.push_back(results_[0].device());
  auto future = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors(), devices);
  {
    const std::lock_guard lock(mutex_);
    if (future_)
      return future_;
    future_ = future;
  }
  try {
    if (batch_->is_finished())
      complete(*future);
    else
      batch_->when_finished([self = c10::intrusive_ptr<Work>::reclaim_copy(this), future] {
        self->complete(*future);
      });
  } catch (const std::exception &) {
    announce_future();
    future->setErrorIfNeeded(std::current_exception());
  }
  return future;
}

} // namespace eccl
