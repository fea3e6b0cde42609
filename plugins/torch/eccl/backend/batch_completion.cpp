// The second half of a batch's life: watching it, waiting for it and finishing it.
#include "batch.h"

#include "signals.h"

namespace eccl {

// The caller holds the sequencer's mutex, so no predecessor can finish meanwhile.
void Batch::begin_running(const Batches &predecessors) {
  for (const auto &predecessor : predecessors) {
    static_cast<Batch &>(*predecessor).successors_.push_back(shared_from_this());
    predecessor->watch(Waiting::yes);
  }
  std::unique_lock lock(mutex_);
  predecessors_ = predecessors.size();
  state_ = State::running;
  changed_.notify_all();
  if (!wanted_watch_ && (info_.has_epilogues || predecessors_ > 0))
    wanted_watch_ = Waiting::no;
  arm_watch();
}

// ---- Watching ----

void Batch::watch(Waiting waiting) {
  const std::lock_guard lock(mutex_);
  wanted_watch_ = std::max(wanted_watch_, std::optional(waiting));
  arm_watch();
}

// The caller holds the mutex.
void Batch::arm_watch() {
  if (state_ != State::running || wanted_watch_ == armed_watch_)
    return;
  if (!armed_watch_) {
    post_when_complete(event_, event_position_,
                       [self = shared_from_this()] { self->on_event_complete(); });
    awaits_notification_ = true;
  }
  armed_watch_ = wanted_watch_;
  // The library treats a stream callback behind a send or receive as a wait, and starts the
  // timeout.
  if (armed_watch_ == Waiting::yes && info_.has_p2p)
    check(ecclStreamAddCallback(
        own_stream_.get(), [](ecclResult_t, void *) {}, nullptr));
}

// Completion tasks wait for their turn in the task queue even if another thread has finished the
// batch sooner. A group's futures therefore complete in the order of their collectives.
void Batch::on_event_complete() {
  poll();
  std::unique_lock lock(mutex_);
  awaits_notification_ = false;
  const bool has_finished = is_finished();
  lock.unlock();
  if (has_finished)
    run_completion_tasks();
}

void Batch::run_completion_tasks() {
  std::unique_lock lock(mutex_);
  const auto tasks = std::exchange(completion_tasks_, {});
  lock.unlock();
  for (const Task &task : tasks)
    task();
}

// The caller holds the mutex.
void Batch::post_completion_tasks() {
  if (is_finished() && !awaits_notification_ && !completion_tasks_.empty())
    post([self = shared_from_this()] { self->run_completion_tasks(); });
}

void Batch::when_finished(Waiting waiting, Task task) {
  submit_once();
  watch(waiting);
  observe(std::move(task));
}

void Batch::observe(Task task) {
  watch(Waiting::no);
  const std::lock_guard lock(mutex_);
  completion_tasks_.push_back(std::move(task));
  post_completion_tasks();
}

void Batch::detach() {
  // A batch that is still collecting will be tracked by the Work of its whole coalescing block.
  if (state_ == State::collecting || is_finished() || &sequencer_ != &Sequencer::get())
    return;
  // Polling a send or receive whose peer has left would fail it, and with it all calls of the pair.
  if (info_.has_p2p || !poll())
    watch(Waiting::no);
}

// ---- Waiting ----

bool Batch::wait_until(Clock::time_point deadline, c10::function_ref<bool()> condition) {
  const Sequencer::Blocked blocked(Sequencer::Blocked::deferred_call);
  return wait_interruptibly(deadline, [&](Clock::time_point time) {
    std::unique_lock lock(mutex_);
    return changed_.wait_until(lock, time, condition);
  });
}

bool Batch::wait_for_start(Clock::time_point deadline) {
  require(!sequencer_.is_deferred_by_caller(number_), Sequencer::later_collective_error);
  try {
    return wait_until(deadline, [this] { return state_ != State::deferred; });
  } catch (const std::exception &) {
    fail_deferred(make_error("ECCL cancelled a call, because the wait for it was interrupted"));
    throw;
  }
}

bool Batch::wait(std::optional<Milliseconds> timeout) {
  if (is_finished())
    return true;
  require(&sequencer_ == &Sequencer::get(),
          "this process cannot wait for a call of the process that it was forked from");
  submit_once();
  if (timeout && timeout->count() <= 0)
    return poll();
  allow_concurrent_tasks();
  const auto deadline = deadline_after(timeout.value_or(Milliseconds(0)));
  if (state_ == State::deferred && !wait_for_start(deadline))
    return false;
  if (state_ == State::running) {
    const Sequencer::Blocked blocked(info_.has_p2p ? Sequencer::Blocked::p2p
                                                   : Sequencer::Blocked::collective);
    const ecclResult_t result = interruptibly([&] {
      return timeout ? ecclEventSynchronizeFor(event_.get(), to_timeout_ms(time_until(deadline)))
                     : ecclEventSynchronize(event_.get());
    });
    if (result == ecclInProgress)
      return false;
    on_library_done(library_error(result));
    expedite(event_position_);
  }
  return is_finished() || wait_until(deadline, [this] { return is_finished(); });
}

void Batch::drive_briefly() {
  if (state_ != State::running || info_.has_p2p || info_.torch_stream ||
      !communicator_->is_on_one_host() || &sequencer_ != &Sequencer::get())
    return;
  if (const ecclResult_t result = ecclEventSynchronizeFor(event_.get(), 0);
      result != ecclInProgress)
    on_library_done(library_error(result));
}

bool Batch::hold_current_stream() {
  if (state_ != State::running || !info_.torch_stream || info_.has_epilogues ||
      !Accelerator::of(*info_.torch_stream).can_hold() || poll())
    return false;
  std::unique_lock lock(mutex_);
  if (predecessors_ > 0)
    return false;
  allow_resizing();
  lock.unlock();
  device_streams_->hold(current_stream(info_.torch_stream->device()), event_);
  sequencer_.release_memory(*this);
  return true;
}

// ---- Finishing ----

bool Batch::poll() {
  if (state_ == State::running)
    if (const ecclResult_t result = ecclEventQuery(event_.get()); result != ecclInProgress)
      on_library_done(library_error(result));
  return is_finished();
}

// The library has completed the batch. If a predecessor is unfinished, the batch stays running, and
// on_predecessor_finished polls it again.
void Batch::on_library_done(const std::exception_ptr &error) {
  std::unique_lock lock(mutex_);
  if (state_ != State::running || (predecessors_ > 0 && !error))
    return;
  const bool stores = info_.has_epilogues && !error;
  if (stores)
    state_ = State::storing;
  lock.unlock();
  finish(stores ? store_results() : error);
}

std::exception_ptr Batch::store_results() {
  if (!info_.has_epilogues)
    return nullptr;
  const auto store = [this] {
    for (const Operation &operation : operations_)
      operation.run_epilogues();
  };
  return catch_error("store a result", [&] {
    if (!info_.torch_stream)
      return store();
    allow_concurrent_tasks();
    run_on_pool_stream(*info_.torch_stream, store);
  });
}

// The caller holds the mutex.
void Batch::allow_resizing() {
  for (Operation &operation : operations_)
    for (StorageGuard &guard : operation.storage_guards)
      guard.allow_resizing();
}

void Batch::on_predecessor_finished() {
  const std::lock_guard lock(mutex_);
  if (--predecessors_ == 0)
    post([self = shared_from_this()] { self->poll(); });
}

// If the batch has no results to store, several threads may get here at once.
void Batch::finish(const std::exception_ptr &error) {
  // These three locals are destroyed after both mutexes have been released.
  std::vector<Operation> operations;
  Stream stream;
  std::vector<std::shared_ptr<Batch>> successors;
  sequencer_.on_finished(*this, error, [&] {
    std::unique_lock lock(mutex_);
    if (is_finished())
      return;
    allow_resizing();
    operations.swap(operations_);
    stream.swap(own_stream_);
    successors.swap(successors_);
    error_ = error;
    state_ = State::finished;
    changed_.notify_all();
    post_completion_tasks();
    lock.unlock();
    for (const auto &successor : successors)
      successor->on_predecessor_finished();
  });
}

} // namespace eccl
