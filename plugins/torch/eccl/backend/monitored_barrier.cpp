// Each rank makes a barrier with rank 0 on their pair communicator, and then gets the result by a
// broadcast on it. Unlike sends, these collectives need no tag that a program might also use. Both
// sides always issue both calls, so the calls of a late rank still match. PyTorch's tests rely on
// the wording of the errors.
#include "monitored_barrier.h"

#include "batch.h"
#include "collectives.h"

#include <ATen/ops/full.h>

namespace eccl {
namespace {

// The time that the result may take to arrive after rank 0 has used up the whole timeout.
constexpr Milliseconds broadcast_time(1000);

class MonitoredBarrier {
public:
  MonitoredBarrier(std::shared_ptr<Communicator> communicator, Milliseconds timeout)
      : communicator_(std::move(communicator)), timeout_(timeout) {}

  void monitor(bool wait_all_ranks) {
    const auto deadline = Clock::now() + timeout_;
    const int size = communicator_->size();
    std::vector<std::shared_ptr<Batch>> arrivals(size);
    for (int peer = 1; peer < size; peer++)
      arrivals[peer] = start_arrival(peer);

    std::vector<int> late;
    std::vector<int> on_time;
    std::string cause;
    for (int peer = 1; peer < size; peer++) {
      const std::string failure = wait_for_failure(*arrivals[peer], deadline);
      (failure.empty() ? on_time : late).push_back(peer);
      if (cause.empty())
        cause = failure;
    }

    const at::Tensor passed = make_result(late.empty());
    std::vector<std::shared_ptr<Batch>> results(size);
    for (int peer = 1; peer < size; peer++)
      results[peer] = start_result_broadcast(peer, passed.clone());
    for (const int peer : on_time)
      results[peer]->wait(broadcast_time);

    if (!late.empty() && !wait_all_ranks)
      late.resize(1);
    require(late.empty(), wait_all_ranks ? "Ranks " : "Rank ", c10::Join(", ", late),
            " failed to pass monitoredBarrier in ", timeout_.count(), " ms: ", cause);
  }

  void report() {
    const at::Tensor passed = make_result(false);
    const auto arrival = start_arrival(0);
    const auto result = start_result_broadcast(0, passed);
    std::string failure = wait_for_failure(*arrival, Clock::now() + timeout_);
    if (failure.empty())
      failure = wait_for_failure(*result, Clock::now() + timeout_ + broadcast_time);
    if (failure.empty() && !passed.item<bool>())
      failure = "a rank was late; the error on rank 0 names that rank";
    require(failure.empty(), "Rank ", communicator_->rank(),
            " successfully reached monitoredBarrier, but received ",
            "errors while waiting for send/recv from rank 0: ", failure);
  }

  // Every rank has issued the earlier collectives by now. Their own Works report their errors.
  void wait_for_earlier_collectives() const {
    Batch::submit_detached(communicator_, make_operation())->wait(std::nullopt);
  }

private:
  static at::Tensor make_result(bool passed) {
    return at::full({1}, passed, at::kBool);
  }

  // Returns the reason for the failure, or an empty string if the batch succeeds in time.
  static std::string wait_for_failure(Batch &batch, Clock::time_point deadline) {
    if (!batch.wait(time_until(deadline)))
      return "no answer came in time";
    try {
      raise_if(batch.error());
      return "";
    } catch (const c10::Error &error) {
      return error.what_without_backtrace();
    }
  }

  Operation make_operation() const {
    return {"eccl:monitored_barrier", c10d::OpType::BARRIER, communicator_->rank(),
            communicator_->size()};
  }

  Operation pair_operation(int peer) const {
    Operation operation = make_operation();
    operation.peer = peer;
    operation.must_complete = false;
    operation.timeout = std::max(communicator_->timeout(), 2 * (timeout_ + broadcast_time));
    return operation;
  }

  std::shared_ptr<Batch> start_arrival(int peer) const {
    Operation operation = pair_operation(peer);
    add_barrier(operation);
    return Batch::submit_detached(communicator_, std::move(operation));
  }

  std::shared_ptr<Batch> start_result_broadcast(int peer, const at::Tensor &passed) const {
    Operation operation = pair_operation(peer);
    add_broadcast(operation, passed, 0);
    return Batch::submit_detached(communicator_, std::move(operation));
  }

  const std::shared_ptr<Communicator> communicator_;
  const Milliseconds timeout_;
};

} // namespace

void monitored_barrier(const std::shared_ptr<Communicator> &communicator, Milliseconds timeout,
                       bool wait_all_ranks) {
  const int rank = communicator->rank();
  require(communicator->size() == 1 || timeout.count() > 0, "Rank ", rank,
          " timed out in monitoredBarrier after 0 ms.");
  MonitoredBarrier barrier(communicator, timeout);
  if (rank == 0)
    barrier.monitor(wait_all_ranks);
  else
    barrier.report();
  barrier.wait_for_earlier_collectives();
}

} // namespace eccl
