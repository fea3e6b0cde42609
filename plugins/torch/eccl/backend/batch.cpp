#include "batch.h"

#include "completer.h"
#include "pairs.h"
#include "signals.h"

namespace eccl {
namespace {

bool has_epilogues(const Operation &operation) {
  return !operation.epilogues.empty();
}

ecclResult_t make_calls(const Operation &operation, Communicator &communicator, ecclComm_t comm,
                        ecclStream_t stream) {
  if (!operation.is_collective() && operation.peer != Operation::any_rank) {
    const Milliseconds timeout = operation.timeout.value_or(communicator.timeout());
    if (const ecclResult_t result = find_pair(comm, operation.peer, timeout, &comm))
      return result;
  }
  for (const Operation::Call &call : operation.calls)
    if (const ecclResult_t result = call(comm, stream))
      return result;
  return ecclSuccess;
}

} // namespace

// A batch only dies running if detaching it failed, and its tensors must outlive its calls.
Batch::~Batch() {
  if (state_ == State::running)
    ecclEventSynchronize(event_.get());
}

std::shared_ptr<Batch> Batch::of(std::shared_ptr<Communicator> communicator, Operation &operation) {
  auto batch = std::make_shared<Batch>(std::move(communicator));
  batch->add(operation);
  return batch;
}

bool Batch::add(Operation &operation) {
  const std::lock_guard lock(mutex_);
  if (state_ != State::collecting)
    return false;
  if (operation.device) {
    has_tensors_ = true;
    queue_ = operation.queue;
  }
  if (operation.is_collective() && operation.timeout)
    own_timeout_ = operation.timeout;
  operations_.push_back(std::move(operation));
  return true;
}

bool Batch::suits(const Operation &operation) {
  const std::lock_guard lock(mutex_);
  return state_ != State::collecting || !has_tensors_ || !operation.device ||
         queue_ == operation.queue;
}

// ---- Starting ----

ecclResult_t Batch::issue(ecclComm_t comm, ecclStream_t stream) {
  if (operations_.size() == 1 && operations_[0].calls.size() == 1)
    return make_calls(operations_[0], *communicator_, comm, stream);
  std::stable_sort(operations_.begin(), operations_.end(),
                   [](const Operation &a, const Operation &b) { return a.peer < b.peer; });
  ecclGroupStart();
  // Going on after a rejection lets every collective take its place in the order.
  ecclResult_t result = ecclSuccess;
  for (const Operation &operation : operations_)
    if (const ecclResult_t refusal = make_calls(operation, *communicator_, comm, stream))
      result = refusal;
  const ecclResult_t of_group = ecclGroupEnd();
  if (of_group != ecclSuccess)
    return of_group;
  // A pair that could not be made does not stop the other calls, which use the batch's tensors.
  if (result != ecclSuccess)
    ecclStreamSynchronize(stream);
  return result;
}

// Without the event, nothing would keep the batch alive for what it has put on the stream.
ecclResult_t Batch::record_end(ecclStream_t stream) {
  const ecclResult_t result = ecclEventRecord(event_.get(), stream);
  if (result != ecclSuccess)
    ecclStreamSynchronize(stream);
  return result;
}

void Batch::begin_own_timeout() {
  if (own_timeout_)
    timeout_override_ = communicator_->override_timeout(*own_timeout_);
}

// The library has one timeout for all of a communicator's calls, so the stream changes it just
// around this batch's. The batch must outlive the callbacks.
ecclResult_t Batch::issue_with_own_timeout(ecclComm_t comm, ecclStream_t stream) {
  ecclStreamAddCallback(
      stream, [](ecclResult_t, void *self) { static_cast<Batch *>(self)->begin_own_timeout(); },
      this);
  const ecclResult_t result = issue(comm, stream);
  ecclStreamAddCallback(
      stream,
      [](ecclResult_t, void *self) { static_cast<Batch *>(self)->timeout_override_.reset(); },
      this);
  try {
    if (result != ecclSuccess && record_end(stream) == ecclSuccess)
      complete_after(event_, [self = shared_from_this()] {});
  } catch (const std::exception &) {
    ecclStreamSynchronize(stream);
  }
  return result;
}

// Messages get a stream of their own, so that they neither wait for nor hold up anything else.
ecclStream_t Batch::choose_stream(Communicator::Handle &handle) {
  const bool has_messages =
      !std::all_of(operations_.begin(), operations_.end(), std::mem_fn(&Operation::is_collective));
  if (queue_) {
    device_streams_ = handle.devices;
    own_stream_ = has_messages ? device_streams_->for_messages(*queue_)
                               : device_streams_->for_collectives(*queue_);
  } else if (has_messages) {
    own_stream_ = make_stream();
  } else {
    return handle.collectives.get();
  }
  communicator_->track(event_, std::any_of(operations_.begin(), operations_.end(),
                                           std::mem_fn(&Operation::is_owed)));
  return own_stream_.get();
}

ecclResult_t Batch::start_once() {
  const std::lock_guard lock(mutex_);
  if (state_ != State::collecting)
    return ecclSuccess;
  if (operations_.empty()) {
    finish(nullptr);
    return ecclSuccess;
  }
  const auto handle = communicator_->handle();
  event_ = make_event();
  ecclStream_t stream = choose_stream(*handle);
  ecclResult_t result =
      own_timeout_ ? issue_with_own_timeout(handle->comm, stream) : issue(handle->comm, stream);
  if (result == ecclSuccess)
    result = record_end(stream);
  if (result != ecclSuccess) {
    finish(library_error(result));
    return result;
  }
  state_ = State::running;
  return ecclSuccess;
}

void Batch::start() {
  if (start_once() == ecclInvalidArgument)
    raise_if(error());
}

void Batch::run() {
  const auto handle = communicator_->handle();
  if (ecclStreamQuery(handle->collectives.get()) == ecclInProgress) {
    wait(std::nullopt);
  } else {
    begin_own_timeout();
    const auto until_it_returns = std::move(timeout_override_);
    finish(library_error(interruptibly([&] { return issue(handle->comm, nullptr); })));
  }
  raise_if(error_);
}

// ---- Finishing ----

void Batch::store_results() {
  for (const Operation &operation : operations_)
    for (const auto &epilogue : operation.epilogues)
      epilogue();
}

void Batch::finish(const std::exception_ptr &error) {
  state_ = State::finished;
  error_ = error;
  own_stream_.reset();
  if (error)
    return;
  try {
    if (queue_ && std::any_of(operations_.begin(), operations_.end(), has_epilogues))
      run_aside(*queue_, [this] { store_results(); });
    else
      store_results();
  } catch (const c10::Error &failure) {
    error_ = make_error("ECCL could not store a result: ", failure.what_without_backtrace());
  }
}

bool Batch::cancel(const std::exception_ptr &error) {
  const std::lock_guard lock(mutex_);
  if (state_ != State::collecting)
    return false;
  finish(error);
  return std::any_of(operations_.begin(), operations_.end(),
                     std::mem_fn(&Operation::is_collective));
}

bool Batch::wait(std::optional<Milliseconds> timeout) {
  start_once();
  if (is_finished())
    return true;
  const ecclResult_t result = interruptibly([&] {
    if (!timeout)
      return ecclEventSynchronize(event_.get());
    return timeout->count() > 0 ? ecclEventSynchronizeFor(event_.get(), to_library(*timeout))
                                : ecclEventQuery(event_.get());
  });
  if (result == ecclInProgress)
    return false;
  const std::lock_guard lock(mutex_);
  if (state_ == State::running)
    finish(library_error(result));
  return true;
}

bool Batch::hold_current_queue() {
  std::unique_lock lock(mutex_);
  if (!queue_ || !Accelerator::of(*queue_).can_hold() ||
      std::any_of(operations_.begin(), operations_.end(), has_epilogues))
    return false;
  lock.unlock();
  if (wait(Milliseconds(0)))
    return false;
  device_streams_->hold(current_queue(queue_->device()), event_);
  return true;
}

void Batch::when_finished(std::function<void()> task) {
  start_once();
  complete_after(event_ ? event_ : make_event(),
                 [self = shared_from_this(), task = std::move(task)] {
                   self->wait(std::nullopt);
                   task();
                 });
}

void Batch::detach() {
  std::unique_lock lock(mutex_);
  const bool is_running = state_ == State::running;
  lock.unlock();
  if (is_running && !wait(Milliseconds(0)))
    when_finished([] {});
}

bool Batch::is_finished() {
  const std::lock_guard lock(mutex_);
  return state_ == State::finished;
}

std::exception_ptr Batch::error() {
  const std::lock_guard lock(mutex_);
  return error_;
}

} // namespace eccl
