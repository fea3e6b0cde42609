// PyTorch's handle on an operation. Whoever waits drives the library, and no other thread is woken
// unless a future, a profile or a dropped handle needs one.
#pragma once

#include "batch.h"

namespace eccl {

class Work : public c10d::Work {
public:
  explicit Work(const Operation &operation);
  ~Work() override;

  // Called once, before PyTorch sees the Work.
  void follow(std::shared_ptr<Batch> batch) {
    batch_ = std::move(batch);
  }
  // Ends the profiler's event when the started batch finishes, not when somebody asks.
  void keep_profile_accurate();

  bool isCompleted() override;
  bool wait(Milliseconds timeout) override;
  int sourceRank() const override;
  std::vector<at::Tensor> result() override;
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override;

private:
  void record_outcome();
  bool wait_for_future(Clock::time_point deadline);
  void announce_future();
  void complete(c10::ivalue::Future &future);
  c10::intrusive_ptr<c10::ivalue::Future> existing_future();

  const char *const title_;
  const int peer_;
  const std::shared_ptr<const ecclStatus_t> status_;
  const std::vector<at::Tensor> results_;
  const bool is_profiled_;
  std::shared_ptr<Batch> batch_;
  std::once_flag outcome_recorded_;
  c10::intrusive_ptr<c10::ivalue::Future> future_;
  bool is_future_due_ = false; // it is about to be completed, or has been
};

} // namespace eccl
