// Implements c10d::Work, through which PyTorch waits for a batch, polls it or gets its future. The
// Scheduler creates a Work for each call, and any thread may use it. The future belongs to
// c10d::Work's mutex, and the outcome to `outcome_mutex_`.
#pragma once

#include "batch.h"
#include "profiler_event.h"

#include <unordered_set>

namespace eccl {

class Work;

// The Works of one group whose futures are not yet complete. A barrier waits for those futures.
struct PendingFutures {
  std::mutex mutex;
  std::unordered_set<Work *> works; // each Work is kept alive by the task that will complete it

  bool empty() {
    const std::lock_guard lock(mutex);
    return works.empty();
  }
};

class Work : public c10d::Work {
public:
  Work(const Operation &operation, std::shared_ptr<PendingFutures> futures);
  ~Work() override;

  // The Scheduler calls this once, before PyTorch sees the Work.
  void set_batch(std::shared_ptr<Batch> batch) {
    batch_ = std::move(batch);
  }
  // Makes the profiler's event end when the batch finishes, and not when the program waits for it.
  void end_profile_on_completion();

  bool isCompleted() override;
  bool wait(Milliseconds timeout) override;
  int sourceRank() const override;
  std::vector<at::Tensor> result() override;
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override;
  // The Flight Recorder learns from this future that a call has completed. Older versions of
  // PyTorch lack hasFutureResult, so neither is marked "override".
  c10::intrusive_ptr<c10::ivalue::Future> getFutureResult();
  bool hasFutureResult() const {
    return true;
  }

private:
  void record_outcome();
  void report_outcome(c10::ivalue::Future &outcome) const;
  bool wait_for_future(Clock::time_point deadline);
  bool wait_for_earlier_futures(Clock::time_point deadline);
  void mark_future_completing();
  void complete_when_finished();
  void complete();
  c10::intrusive_ptr<c10::ivalue::Future> existing_future();

  const char *const name_;
  const int peer_;
  const std::shared_ptr<const ecclStatus_t> status_;
  const TensorArray results_;
  const ProfilerEvent event_;
  const std::shared_ptr<PendingFutures> futures_;
  std::shared_ptr<Batch> batch_;
  std::mutex outcome_mutex_;
  bool has_outcome_ = false;
  c10::intrusive_ptr<c10::ivalue::Future> outcome_;
  c10::intrusive_ptr<c10::ivalue::Future> future_;
  bool is_future_completing_ = false; // true from just before the future is completed
};

} // namespace eccl
