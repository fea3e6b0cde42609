#include "scheduler.h"

namespace eccl {
namespace {

// Unlike a thread's id, it does not pass to a later thread along with a batch that was left open.
uint64_t thread_number() {
  static std::atomic<uint64_t> threads = 0;
  thread_local const uint64_t number = threads++;
  return number;
}

} // namespace

WorkPointer Scheduler::submit(Operation operation, bool is_async) {
  auto work = c10::make_intrusive<Work>(operation);
  if (Coalescing *open = find_coalescing()) {
    if (!open->batch->suits(operation)) {
      reject(operation.is_collective());
      operation.require(false, "a coalesced batch takes tensors of one device, on one stream");
    }
    const std::vector<at::Tensor> results = operation.results;
    if (!open->batch->add(operation)) {
      if (!open->batch->is_finished())
        open->started_early.push_back(open->batch);
      open->batch = Batch::of(communicator_, operation);
      open->results.clear();
    }
    open->results.insert(open->results.end(), results.begin(), results.end());
    work->follow(open->batch);
    return work;
  }
  const bool is_on_device = operation.queue.has_value();
  const auto batch = Batch::of(communicator_, operation);
  work->follow(batch);
  if (is_async || is_on_device)
    batch->start();
  else
    batch->run();
  work->keep_profile_accurate();
  if (!is_async && is_on_device)
    work->wait(kNoTimeout);
  return work;
}

void Scheduler::run_now(Operation operation) {
  Batch::of(communicator_, operation)->run();
}

void Scheduler::reject(bool is_collective) {
  const bool has_dropped_collective = cancel_coalescing("another call in it was rejected");
  if (is_collective || has_dropped_collective)
    take_place();
}

// Stands in the order of collectives for a call or a batch that this rank will not make, so that
// ranks which do make it get a mismatch instead of this rank's next call. The stand-in is a valid
// empty all-reduce: if every rank dropped the same, theirs match and the group stays usable.
void Scheduler::take_place() {
  const auto handle = communicator_->handle();
  ecclAllReduce(nullptr, nullptr, 0, ecclBool, ecclProd, handle->comm, handle->collectives.get());
}

// ---- Coalescing ----

Scheduler::Coalescing *Scheduler::find_coalescing() {
  const std::lock_guard lock(mutex_);
  const auto found = coalescing_.find(thread_number());
  return found == coalescing_.end() ? nullptr : &found->second;
}

std::optional<Scheduler::Coalescing> Scheduler::take_coalescing() {
  const std::lock_guard lock(mutex_);
  auto node = coalescing_.extract(thread_number());
  return node ? std::optional(std::move(node.mapped())) : std::nullopt;
}

bool Scheduler::cancel_coalescing(const char *reason) {
  const auto open = take_coalescing();
  return open &&
         open->batch->cancel(make_error("ECCL dropped a coalesced batch, because ", reason));
}

void Scheduler::start_coalescing() {
  // PyTorch does not end a batch whose body raised, so coalescing.py starts another.
  if (cancel_coalescing("it was never ended"))
    take_place();
  const std::lock_guard lock(mutex_);
  coalescing_[thread_number()].batch = std::make_shared<Batch>(communicator_);
}

WorkPointer Scheduler::end_coalescing(Operation whole) {
  auto open = take_coalescing();
  require(open.has_value(), "ECCL has no coalesced batch to end: a rejected call drops its batch");
  whole.results = std::move(open->results);
  auto work = c10::make_intrusive<Work>(whole);
  work->follow(open->batch);
  open->batch->start();
  work->keep_profile_accurate();
  for (const auto &batch : open->started_early) {
    batch->wait(std::nullopt);
    raise_if(batch->error());
  }
  return work;
}

} // namespace eccl
