// The first half of a batch's life: collecting its operations and issuing them to the library.
#include "batch.h"

#include "issue.h"

#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>
#include <c10/util/ScopeExit.h>

namespace eccl {
namespace {

std::atomic<uint64_t> batches_made = 0, events_recorded = 0;

void add_to(BatchInfo &info, Operation &operation) {
  if (info.accesses.empty())
    info.accesses.swap(operation.accesses);
  std::move(operation.accesses.begin(), operation.accesses.end(),
            std::back_inserter(info.accesses));
  info.channels.push_back({operation.peer, operation.tag, operation.is_receive()});
  (operation.is_collective() ? info.has_collectives : info.has_p2p) = true;
  info.is_ordered_with_callbacks |= operation.tag == no_tag;
  info.is_barrier |= operation.type == c10d::OpType::BARRIER;
  info.must_complete |= operation.must_complete;
  info.has_prologues |= !operation.prologues.empty();
  info.has_epilogues |= !operation.epilogues.empty();
}

} // namespace

Batch::Batch(std::shared_ptr<Communicator> communicator)
    : SequencedBatch(++batches_made), communicator_(std::move(communicator)) {
  info_.group = communicator_.get();
}

std::shared_ptr<Batch> Batch::of(std::shared_ptr<Communicator> communicator, Operation &operation) {
  auto batch = std::make_shared<Batch>(std::move(communicator));
  batch->add(operation);
  return batch;
}

std::shared_ptr<Batch> Batch::finished(std::shared_ptr<Communicator> communicator) {
  auto batch = std::make_shared<Batch>(std::move(communicator));
  batch->state_ = State::finished;
  return batch;
}

std::shared_ptr<Batch> Batch::submit_detached(std::shared_ptr<Communicator> communicator,
                                              Operation operation) {
  auto batch = of(std::move(communicator), operation);
  batch->submit();
  batch->detach();
  return batch;
}

std::shared_ptr<Batch> Batch::submit_before(std::shared_ptr<Communicator> communicator,
                                            Operation operation, const Operation &next) {
  operation.timeout = next.timeout;
  auto batch = of(std::move(communicator), operation);
  if (next.blocks) {
    batch->run();
    return batch;
  }
  batch->submit();
  batch->drive_briefly();
  batch->detach();
  return batch;
}

bool Batch::add(Operation &operation) {
  const std::lock_guard lock(mutex_);
  if (state_ != State::collecting)
    return false;
  if (operation.device) {
    has_tensors_ = true;
    info_.torch_stream = operation.torch_stream;
  }
  add_to(info_, operation);
  operation.batch_accesses.reset(); // the index belongs to the coalescing thread
  operations_.push_back(std::move(operation));
  return true;
}

bool Batch::is_compatible(const Operation &operation) {
  const std::lock_guard lock(mutex_);
  return state_ != State::collecting || !has_tensors_ || !operation.device ||
         info_.torch_stream == operation.torch_stream;
}

// ---- Submitting ----

bool Batch::stop_collecting() {
  if (state_ != State::collecting)
    return false;
  const std::lock_guard lock(mutex_);
  State collecting = State::collecting;
  return state_.compare_exchange_strong(collecting, State::deferred);
}

void Batch::submit() {
  raise_if(submit_once());
}

// Like apply_admission and start, this returns an error only if the batch is rejected at once.
std::exception_ptr Batch::submit_once() {
  if (!stop_collecting())
    return nullptr;
  if (!operations_.empty())
    return apply_admission(sequencer_.enqueue(shared_from_this(), false));
  finish(nullptr);
  return nullptr;
}

std::exception_ptr Batch::apply_admission(Sequencer::Admission admission) {
  if (admission == Sequencer::Admission::start)
    return start(nullptr);
  if (admission == Sequencer::Admission::stale) {
    info_.accesses.clear(); // no later call depends on this batch
    finish(make_error("ECCL refuses a callback's call, because its process group was created after "
                      "the callback was attached, and another group was closed meanwhile"));
    return error_;
  }
  auto error = admission == Sequencer::Admission::overtaken
                   ? make_error("ECCL cannot issue a callback's collective in order, because "
                                "another thread has used the group since the callback was attached")
                   : catch_error("defer a call", [this] { move_to_side_stream(); });
  if (error) {
    skip_calls(false);
    finish(error);
  } else {
    sequencer_.defer(*this);
  }
  return error;
}

// By the time that a deferred batch starts, the caller's stream may be waiting for its result. So
// the batch moves to another stream, which waits only for the work that the caller has queued so
// far.
void Batch::move_to_side_stream() {
  if (!info_.torch_stream)
    return;
  const c10::Stream side = side_stream(*info_.torch_stream);
  c10::Event issued(side.device_type());
  issued.record(*info_.torch_stream);
  issued.block(side);
  info_.torch_stream = side;
}

void Batch::run() {
  const auto handle = communicator_->handle();
  state_ = State::deferred;
  const auto admission =
      sequencer_.enqueue(shared_from_this(), may_run_inline(operations_[0], *handle));
  if (admission == Sequencer::Admission::run) {
    run_inline(operations_[0], *communicator_, *handle);
    operations_.clear();
    state_ = State::finished;
    return;
  }
  apply_admission(admission);
  wait(std::nullopt);
  raise_if(error_);
}

bool Batch::cancel(const std::exception_ptr &error) {
  if (!stop_collecting())
    return false;
  info_.accesses.clear(); // no later call depends on this batch
  finish(error);
  return info_.has_collectives;
}

// ---- Starting ----

std::exception_ptr Batch::copy_inputs() {
  if (!info_.has_prologues)
    return nullptr;
  return catch_error("read an input", [this] {
    const c10::OptionalStreamGuard guard(info_.torch_stream);
    for (Operation &operation : operations_)
      operation.run_prologues();
  });
}

// Point-to-point calls get a stream of their own, so that they neither wait for other calls nor
// delay them.
ecclResult_t Batch::issue_on_stream(Communicator::Handle &handle) {
  event_ = make_event();
  if (const auto &torch_stream = info_.torch_stream) {
    device_streams_ = handle.devices;
    own_stream_ = info_.has_p2p ? device_streams_->for_p2p(*torch_stream)
                                : device_streams_->for_collectives(*torch_stream);
  } else if (info_.has_p2p) {
    own_stream_ = make_stream();
  }
  if (own_stream_)
    communicator_->track(event_, info_.must_complete);
  ecclStream_t stream = own_stream_ ? own_stream_.get() : handle.collectives.get();
  const auto note_use = c10::make_scope_exit([&] { handle.collectives.note_use(); });
  if (const ecclResult_t result = issue(operations_, *communicator_, handle, stream))
    return result;
  event_position_ = {stream, ++events_recorded};
  // Without the event, nothing would keep the batch's tensors alive while its calls run.
  const ecclResult_t result = ecclEventRecord(event_.get(), stream);
  if (result != ecclSuccess)
    ecclStreamSynchronize(stream);
  return result;
}

void Batch::skip_calls(bool is_next_in_order) {
  if (const auto handle = communicator_->handle_if_open())
    skip(operations_, *handle, is_next_in_order);
}

std::exception_ptr Batch::start(std::exception_ptr error) {
  bool is_rejected = false;
  if (error || (error = copy_inputs())) {
    skip_calls(true);
  } else {
    is_rejected = true;
    error = catch_error("start a call", [&] {
      const ecclResult_t result = issue_on_stream(*communicator_->handle());
      is_rejected = result == ecclInvalidArgument;
      check(result);
    });
  }
  if (error)
    finish(error);
  else
    sequencer_.on_started(shared_from_this(),
                          [this](const auto &batches) { begin_running(batches); });
  return is_rejected ? error : nullptr;
}

void Batch::start_deferred(const std::exception_ptr &input_error) {
  if (info_.torch_stream && info_.has_prologues)
    allow_concurrent_tasks();
  start(input_error);
}

void Batch::fail_deferred(const std::exception_ptr &error) {
  if (!sequencer_.claim_deferred(*this))
    return;
  skip_calls(false);
  finish(error);
}

} // namespace eccl
