#include "work.h"

#include "callbacks.h"
#include "signals.h"

#include <ATen/record_function.h>

#include <cstring>

namespace eccl {
namespace {

// Tools look for events that begin with what dist.get_backend() returns.
std::string profiled_name(const Operation &operation) {
  return operation.replaces_gloo ? std::string("gloo") + std::strchr(operation.name, ':')
                                 : operation.name;
}

} // namespace

Work::Work(const Operation &operation, std::shared_ptr<PendingFutures> futures)
    : c10d::Work(operation.rank, operation.type,
                 at::hasCallbacks() ? profiled_name(operation).c_str() : nullptr,
                 at::hasCallbacks() ? std::optional(at::TensorList(operation.inputs).vec())
                                    : std::nullopt),
      name_(operation.name), peer_(operation.peer), status_(operation.status),
      results_(operation.results), event_(std::exchange(recordFunctionEndCallback_, nullptr)),
      futures_(std::move(futures)) {}

Work::~Work() {
  try {
    if (batch_)
      batch_->detach();
  } catch (const std::exception &error) {
    // The sequencer still owns the batch, so the batch's memory stays valid.
    ecclLog(ecclLogWarn, error.what());
  }
}

// std::call_once would cost a system call.
void Work::record_outcome() {
  std::unique_lock lock(outcome_mutex_);
  if (std::exchange(has_outcome_, true))
    return;
  event_.end();
  finish(batch_->error());
  const auto outcome = outcome_;
  lock.unlock();
  if (outcome)
    report_outcome(*outcome);
}

void Work::report_outcome(c10::ivalue::Future &outcome) const {
  using c10d::WorkResult;
  outcome.markCompleted(
      static_cast<int64_t>(batch_->error() ? WorkResult::COMM_ERROR : WorkResult::SUCCESS));
}

c10::intrusive_ptr<c10::ivalue::Future> Work::getFutureResult() {
  std::unique_lock lock(outcome_mutex_);
  if (outcome_)
    return outcome_;
  outcome_ = c10::make_intrusive<c10::ivalue::Future>(c10::AnyEnumType::get());
  const bool has_outcome = has_outcome_;
  lock.unlock();
  if (has_outcome)
    report_outcome(*outcome_);
  else if (batch_->is_finished())
    record_outcome();
  else
    batch_->observe(
        [self = c10::intrusive_ptr<Work>::reclaim_copy(this)] { self->record_outcome(); });
  return outcome_;
}

void Work::end_profile_on_completion() {
  if (!event_.is_recorded())
    return;
  if (batch_->is_finished())
    return record_outcome();
  const auto self = c10::intrusive_ptr<Work>::reclaim_copy(this);
  batch_->when_finished(Batch::Waiting::no, [self] { self->record_outcome(); });
}

bool Work::isCompleted() {
  if (!batch_->wait(Milliseconds(0)))
    return false;
  record_outcome();
  const auto future = existing_future();
  return !future || future->completed();
}

bool Work::wait(Milliseconds timeout) {
  // Only a wait on the host can time out, or learn the source rank of a receive.
  if (timeout.count() <= 0 && peer_ != any_rank && batch_->hold_current_stream())
    return true;
  const auto limit = timeout.count() > 0 ? std::optional(timeout) : std::nullopt;
  const auto deadline = deadline_after(timeout);
  require(batch_->wait(limit) && wait_for_future(deadline) && wait_for_earlier_futures(deadline),
          "ECCL timeout in ", name_, ": Timed out waiting ", timeout.count(),
          "ms. The operation goes on, and can be waited for again.");
  record_outcome();
  raise_if(batch_->error());
  synchronize();
  return true;
}

int Work::sourceRank() const {
  require(status_ != nullptr, name_, " has no source rank");
  if (peer_ != any_rank)
    return peer_;
  require(batch_->is_finished(), "the source rank is unknown until the receive has completed");
  raise_if(batch_->error());
  return status_->source;
}

std::vector<at::Tensor> Work::result() {
  require(batch_->wait(Milliseconds(0)), name_, " has no result until it has completed");
  raise_if(batch_->error());
  return {results_.begin(), results_.end()};
}

// ---- Futures ----

c10::intrusive_ptr<c10::ivalue::Future> Work::existing_future() {
  const std::lock_guard lock(mutex_);
  return future_;
}

// The task queue completes the future. Future::wait has no timeout and ignores signals, so it is
// called only once the future is about to complete.
bool Work::wait_for_future(Clock::time_point deadline) {
  const auto future = existing_future();
  if (!future)
    return true;
  const auto wait_until = [this](Clock::time_point time) {
    std::unique_lock lock(mutex_);
    return cv_.wait_until(lock, time, [this] { return is_future_completing_; });
  };
  if (!future->completed()) {
    allow_concurrent_tasks();
    if (!wait_interruptibly(deadline, wait_until))
      return false;
  }
  future->wait();
  return true;
}

bool Work::wait_for_earlier_futures(Clock::time_point deadline) {
  if (opType_ != c10d::OpType::BARRIER)
    return true;
  std::vector<c10::intrusive_ptr<Work>> works;
  std::unique_lock lock(futures_->mutex);
  works.reserve(futures_->works.size());
  for (Work *work : futures_->works)
    works.push_back(c10::intrusive_ptr<Work>::reclaim_copy(work));
  lock.unlock();
  // A Work whose batch is unfinished was issued after the barrier.
  return std::all_of(works.begin(), works.end(), [&](const auto &work) {
    return !work->batch_->wait(Milliseconds(0)) || work->wait_for_future(deadline);
  });
}

void Work::mark_future_completing() {
  const std::lock_guard lock(mutex_);
  is_future_completing_ = true;
  cv_.notify_all();
}

void Work::complete() {
  record_outcome();
  mark_future_completing();
  if (const auto error = batch_->error())
    future_->setError(error);
  else
    future_->markCompleted(at::TensorList(results_));
  const std::lock_guard lock(futures_->mutex);
  futures_->works.erase(this);
}

c10::intrusive_ptr<c10::ivalue::Future> Work::getFuture() {
  // A future that knows its device orders the callbacks' device work before the waiters' device
  // work.
  std::vector<c10::Device> devices;
  if (!results_.empty() && !results_[0].is_cpu())
    devices.push_back(results_[0].device());
  // A callback that C++ code has attached runs within a task, and may go on to wait for this
  // future.
  allow_concurrent_tasks();
  auto future = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors(), devices);
  std::unique_lock lock(mutex_);
  const bool is_first = !future_;
  if (is_first)
    future_ = future;
  lock.unlock();
  if (is_first)
    complete_when_finished();
  // A future that is complete orders no callback, except on a device.
  if (!devices.empty() || !future_->completed())
    record_future(*batch_, devices.empty() ? std::nullopt : std::optional(devices[0]));
  return future_;
}

// The Future of a C++ caller, such as DDP, cannot drive its call. So a short call is finished here
// if the peers have made it too, unless its future must follow earlier ones.
void Work::complete_when_finished() {
  constexpr size_t longest_short_result = 512 << 10;
  size_t bytes = 0;
  for (const at::Tensor &result : results_)
    bytes += result.numel() * result.itemsize();
  if (bytes <= longest_short_result && futures_->empty())
    batch_->drive_briefly();
  if (batch_->is_finished())
    return complete();
  const auto self = c10::intrusive_ptr<Work>::reclaim_copy(this);
  std::unique_lock lock(futures_->mutex);
  futures_->works.insert(this);
  lock.unlock();
  try {
    batch_->when_finished(Batch::Waiting::yes, [self] { self->complete(); });
  } catch (const std::exception &) {
    mark_future_completing();
    future_->setErrorIfNeeded(std::current_exception());
    lock.lock();
    futures_->works.erase(this);
  }
}

} // namespace eccl
