// Decides when an operation enters the library: now, or with the rest of a coalesced batch.
#pragma once

#include "work.h"

#include <unordered_map>

namespace eccl {

using WorkPointer = c10::intrusive_ptr<c10d::Work>;

class Scheduler {
public:
  explicit Scheduler(std::shared_ptr<Communicator> communicator)
      : communicator_(std::move(communicator)) {}

  // To be called before the operation is described.
  void prepare(Operation &operation, bool is_async);
  WorkPointer submit(Operation operation, bool is_async);
  // To be called instead of submit for an operation with bad arguments.
  void reject(bool is_collective);

  // Between the two, this thread's operations are held back. `whole` describes the batch.
  void start_coalescing();
  WorkPointer end_coalescing(Operation summary);

private:
  struct Coalescing {
    std::shared_ptr<Batch> batch;
    std::vector<std::shared_ptr<Batch>> started_early; // because somebody waited for them
    std::vector<at::Tensor> results;
    std::shared_ptr<AccessIndex> accesses = std::make_shared<AccessIndex>();
  };

  void submit_placeholder();
  Coalescing *find_coalescing();
  std::optional<Coalescing> take_coalescing();
  // True if that drops a collective.
  bool cancel_coalescing(const char *reason);

  const std::shared_ptr<Communicator> communicator_;
  const std::shared_ptr<PendingFutures> futures_ = std::make_shared<PendingFutures>();
  std::mutex mutex_; // guards the map; each entry belongs to its thread
  std::unordered_map<uint64_t, Coalescing> coalescing_;
};

} // namespace eccl
