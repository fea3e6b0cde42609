// The first half of a batch's life: collecting its operations and issuing them to the library.
#include "batch.h"

#include "collectives.h"
#include "pairs.h"
#include "signals.h"

#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>

namespace eccl {
namespace {

std::atomic<uint64_t> batches_made = 0;

ecclResult_t make_calls(const Operation &operation, Communicator &communicator, ecclComm_t comm,
                        ecclStream_t stream) {
  if (!operation.is_collective() && operation.peer != any_rank)
    if (const ecclResult_t result = find_pair(comm, operation.peer, communicator.timeout(), &comm))
      return result;
  if (operation.timeout)
    ecclStreamSetTimeout(stream, to_timeout_ms(*operation.timeout));
  ecclResult_t result = ecclSuccess;
  for (auto call = operation.calls.begin(); call != operation.calls.end() && result == ecclSuccess;
       ++call)
    result = (*call)(comm, stream);
  if (operation.timeout)
    ecclStreamSetTimeout(stream, ECCL_CONFIG_UNDEF_INT);
  return result;
}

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

std::shared_ptr<Batch> Batch::submit_detached(std::shared_ptr<Communicator> communicator,
                                              Operation operation) {
  auto batch = of(std::move(communicator), operation);
  batch->submit();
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
  const bool may_run =
      !operations_[0].timeout && ecclStreamQuery(handle->collectives.get()) != ecclInProgress;
  const auto admission = may_run && operations_[0].bypasses_sequencer
                             ? Sequencer::Admission::run
                             : sequencer_.enqueue(shared_from_this(), may_run);
  if (admission != Sequencer::Admission::run) {
    apply_admission(admission);
    wait(std::nullopt);
  } else {
    const Sequencer::Blocked blocked(Sequencer::Blocked::collective);
    error_ = copy_inputs();
    if (error_)
      skip_calls(true);
    else
      error_ = library_error(interruptibly([&] { return issue(handle->comm, nullptr); }));
    if (!error_)
      error_ = store_results();
    operations_.clear();
    state_ = State::finished;
  }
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
      for (size_t i = 0; i < operation.prologues.size(); i++) {
        // The prologue is copied, because it may add further prologues to the vector.
        const auto prologue = operation.prologues[i];
        prologue(operation);
      }
  });
}

ecclResult_t Batch::issue(ecclComm_t comm, ecclStream_t stream) {
  if (operations_.size() == 1 && operations_[0].calls.size() == 1)
    return make_calls(operations_[0], *communicator_, comm, stream);
  std::vector<const Operation *> by_peer;
  by_peer.reserve(operations_.size());
  for (const Operation &operation : operations_)
    by_peer.push_back(&operation);
  std::stable_sort(by_peer.begin(), by_peer.end(),
                   [](const Operation *a, const Operation *b) { return a->peer < b->peer; });
  ecclGroupStart();
  // The loop goes on after a rejected call, so that every collective gets its sequence number.
  ecclResult_t result = ecclSuccess;
  for (const Operation *operation : by_peer)
    if (const ecclResult_t refusal = make_calls(*operation, *communicator_, comm, stream))
      result = refusal;
  const ecclResult_t of_group = ecclGroupEnd();
  if (of_group != ecclSuccess)
    return of_group;
  // If a pair communicator could not be created, the other calls still run and use the batch's
  // tensors.
  if (result != ecclSuccess)
    ecclStreamSynchronize(stream);
  return result;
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
  if (const ecclResult_t result = issue(handle.comm, stream))
    return result;
  // Without the event, nothing would keep the batch's tensors alive while its calls run.
  const ecclResult_t result = ecclEventRecord(event_.get(), stream);
  if (result != ecclSuccess)
    ecclStreamSynchronize(stream);
  return result;
}

// The batch will not be issued, so this keeps the peers from matching their calls with this rank's
// next calls. If the batch's collectives are next in order, a placeholder replaces them. In every
// other case the communicator of each call is revoked.
void Batch::skip_calls(bool is_next_in_order) {
  const auto handle = communicator_->handle_if_open();
  if (!handle)
    return;
  for (const Operation &operation : operations_) {
    ecclComm_t comm = handle->comm;
    if (operation.is_collective() ? !is_next_in_order
                                  : operation.peer == any_rank ||
                                        ecclCommPair(comm, operation.peer, &comm) == ecclSuccess)
      ecclCommRevoke(comm, 0);
  }
  if (is_next_in_order && info_.has_collectives)
    issue_placeholder(handle->comm, handle->collectives.get());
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
