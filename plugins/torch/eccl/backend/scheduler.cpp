#include "scheduler.h"

#include "collectives.h"
#include "issue.h"
#include "thread_id.h"

#include <ATen/record_function.h>

namespace eccl {

void Scheduler::prepare(Operation &operation, bool is_async) {
  operation.is_on_one_host = communicator_->is_on_one_host();
  if (const Coalescing *open = find_coalescing()) {
    operation.batch_accesses = open->accesses;
  } else if (!is_async) {
    operation.blocks = true;
    operation.bypasses_sequencer = Sequencer::get().is_empty();
    if (operation.bypasses_sequencer && operation.is_collective())
      communicator_->users.record(unique_thread_id());
  }
}

WorkPointer Scheduler::submit(Operation &operation, Wait wait) {
  if (wait == Wait::without_work && !needs_work(operation) && run_without_batch(operation))
    return nullptr;
  const bool is_async = wait == Wait::later;
  auto work = c10::make_intrusive<Work>(operation, futures_);
  if (Coalescing *open = operation.batch_accesses ? find_coalescing() : nullptr) {
    if (!open->batch->is_compatible(operation)) {
      reject(operation.is_collective());
      operation.require(
          false, "all calls of a coalesced batch must use tensors of one device, on one stream");
    }
    const TensorArray results = operation.results;
    operation.next_call();
    if (!open->batch->add(operation)) {
      if (!open->batch->is_finished())
        open->started_early.push_back(open->batch);
      open->batch = Batch::of(communicator_, operation);
      open->results.clear();
    }
    open->results.insert(open->results.end(), results.begin(), results.end());
    work->set_batch(open->batch);
    return work;
  }
  const bool is_on_device = operation.torch_stream.has_value();
  if (run_without_batch(operation)) {
    work->set_batch(finished_);
  } else {
    const auto batch = Batch::of(communicator_, operation);
    work->set_batch(batch);
    if (is_async || is_on_device)
      batch->submit();
    else
      batch->run();
  }
  work->end_profile_on_completion();
  if (!is_async && is_on_device)
    work->wait(kNoTimeout);
  return work;
}

WorkPointer Scheduler::finished(const Operation &operation) {
  auto work = c10::make_intrusive<Work>(operation, futures_);
  work->set_batch(finished_);
  work->end_profile_on_completion();
  return work;
}

// The profiler's event belongs to the Work, and so does a barrier's wait for earlier futures.
bool Scheduler::needs_work(const Operation &operation) {
  return at::hasCallbacks() || (operation.type == c10d::OpType::BARRIER && !futures_->empty());
}

// Returns false, and does nothing, unless the operation blocks and has nothing to wait for.
bool Scheduler::run_without_batch(Operation &operation) {
  if (!operation.bypasses_sequencer)
    return false;
  const auto handle = communicator_->handle();
  if (!may_run_inline(operation, *handle))
    return false;
  run_inline(operation, *communicator_, *handle);
  return true;
}

void Scheduler::reject(bool is_collective) {
  const bool has_dropped_collective = cancel_coalescing("another call in it was rejected");
  if (is_collective || has_dropped_collective)
    submit_placeholder();
}

void Scheduler::submit_placeholder() {
  Operation placeholder("eccl:all_reduce", c10d::OpType::ALLREDUCE, communicator_->rank(),
                        communicator_->size());
  placeholder.calls.emplace_back(issue_placeholder);
  Batch::submit_detached(communicator_, std::move(placeholder));
}

// ---- Coalescing ----

Scheduler::Coalescing *Scheduler::find_coalescing() {
  if (open_blocks_ == 0)
    return nullptr;
  const std::lock_guard lock(mutex_);
  const auto found = coalescing_.find(unique_thread_id());
  return found == coalescing_.end() ? nullptr : &found->second;
}

std::optional<Scheduler::Coalescing> Scheduler::take_coalescing() {
  const std::lock_guard lock(mutex_);
  auto node = coalescing_.extract(unique_thread_id());
  open_blocks_ = coalescing_.size();
  return node ? std::optional(std::move(node.mapped())) : std::nullopt;
}

bool Scheduler::cancel_coalescing(const char *reason) {
  const auto open = take_coalescing();
  return open &&
         open->batch->cancel(make_error("ECCL dropped a coalesced batch, because ", reason));
}

void Scheduler::start_coalescing() {
  // PyTorch does not end a batch whose block raised, so coalescing.py drops it by starting another.
  if (cancel_coalescing("it was never ended"))
    submit_placeholder();
  const std::lock_guard lock(mutex_);
  coalescing_[unique_thread_id()].batch = std::make_shared<Batch>(communicator_);
  open_blocks_ = coalescing_.size();
}

WorkPointer Scheduler::end_coalescing(Operation summary) {
  auto open = take_coalescing();
  require(open.has_value(),
          "ECCL has no coalesced batch to end: none was started, or a rejected call dropped it");
  summary.results = std::move(open->results);
  auto work = c10::make_intrusive<Work>(summary, futures_);
  work->set_batch(open->batch);
  open->batch->submit();
  work->end_profile_on_completion();
  for (const auto &batch : open->started_early) {
    batch->wait(std::nullopt);
    raise_if(batch->error());
  }
  return work;
}

} // namespace eccl
