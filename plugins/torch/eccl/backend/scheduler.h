// Puts each operation of one process group into a batch, and submits the batch: at once, or at the
// end of a coalescing block. The backend calls it on any thread. Each thread coalesces on its own.
#pragma once

#include "work.h"

#include <unordered_map>

namespace eccl {

using WorkPointer = c10::intrusive_ptr<c10d::Work>;

class Scheduler {
public:
  explicit Scheduler(std::shared_ptr<Communicator> communicator)
      : communicator_(std::move(communicator)) {}

  // Call this before the operation is described.
  void prepare(Operation &operation, bool is_async);
  // A blocking call is waited for at once. `without_work` allows a null Work if nothing remains to
  // be waited for, which saves Python more time than a short call takes.
  enum class Wait { later, with_work, without_work };
  // This may move from the operation.
  WorkPointer submit(Operation &operation, Wait wait);
  // Returns the Work of an operation that has been carried out in another way.
  WorkPointer finished(const Operation &operation);
  // Call this instead of submit for an operation with bad arguments.
  void reject(bool is_collective);

  // Between these two calls, this thread's operations are collected in one batch. `summary`
  // describes the whole batch for its Work.
  void start_coalescing();
  WorkPointer end_coalescing(Operation summary);
  bool is_coalescing() {
    return find_coalescing() != nullptr;
  }

private:
  struct Coalescing {
    std::shared_ptr<Batch> batch;
    // The block's batches that were submitted before its end, because the program waited for them.
    std::vector<std::shared_ptr<Batch>> started_early;
    TensorArray results;
    std::shared_ptr<AccessIndex> accesses = std::make_shared<AccessIndex>();
  };

  bool run_without_batch(Operation &operation);
  bool needs_work(const Operation &operation);
  void submit_placeholder();
  Coalescing *find_coalescing();
  std::optional<Coalescing> take_coalescing();
  // Returns true if that drops a collective.
  bool cancel_coalescing(const char *reason);

  const std::shared_ptr<Communicator> communicator_;
  const std::shared_ptr<PendingFutures> futures_ = std::make_shared<PendingFutures>();
  // The Works of the calls that ran without a batch all have this one.
  const std::shared_ptr<Batch> finished_ = Batch::finished(communicator_);
  std::atomic<size_t> open_blocks_ = 0; // the map's size, which needs no mutex
  std::mutex mutex_;                    // guards the map; each entry belongs to its thread
  std::unordered_map<uint64_t, Coalescing> coalescing_;
};

} // namespace eccl
