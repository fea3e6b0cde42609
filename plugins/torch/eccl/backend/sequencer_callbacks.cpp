// The sequencer's callbacks: which callback runs next, and when a collective that a callback defers
// times out.
#include "sequencer.h"

#include "task_queue.h"

namespace eccl {
namespace {

constexpr Milliseconds timeout_check_interval(100);
// This margin lets the library's timeout come first, since its error names the rank at fault.
constexpr Milliseconds stall_margin(500);

} // namespace

// A nested callback defers the same groups as the callback that attaches it, as it would inline.
Sequencer::Position Sequencer::insert_callback(Entry::State state, RunCallback run) {
  const auto position = insert(state);
  if (current_callback_) {
    position->groups = (*current_callback_)->groups;
    position->has_outlived_group = (*current_callback_)->has_outlived_group;
  }
  position->run = run;
  waiting_callbacks_.emplace(position->number, position);
  return position;
}

void Sequencer::Entry::add_groups(c10::ArrayRef<const Communicator *> more) {
  for (const Communicator *group : more)
    if (std::find(groups.begin(), groups.end(), group) == groups.end())
      groups.push_back(group);
}

uint64_t Sequencer::attach(c10::ArrayRef<const Communicator *> groups, bool waits_for_p2p,
                           RunCallback run) {
  const std::lock_guard lock(mutex_);
  const auto position = insert_callback(Entry::State::waiting, run);
  position->add_groups(groups);
  position->waits_for_p2p = waits_for_p2p;
  return position->number;
}

uint64_t Sequencer::reserve(RunCallback run) {
  const std::lock_guard lock(mutex_);
  const uint64_t thread = current_thread();
  const auto may_complete_it = [thread](const Entry &entry) {
    return entry.is_callback_before(nullptr, thread);
  };
  if (std::none_of(list_.begin(), current_callback_.value_or(list_.end()), may_complete_it))
    return 0;
  return insert_callback(Entry::State::reserved, run)->number;
}

bool Sequencer::mark_ready(uint64_t number) {
  const std::lock_guard lock(mutex_);
  const Position callback = waiting_callbacks_.extract(number).mapped();
  if (callback->state == Entry::State::reserved) {
    // The position is usable only if an earlier callback of the same thread completes the promise,
    // because then no later collective has started.
    const auto is_callback = [&](const Entry &entry) { return &entry == &*callback; };
    if (!current_callback_ || (*current_callback_)->thread != callback->thread ||
        std::none_of(*current_callback_, list_.end(), is_callback)) {
      try_start(erase(callback));
      return false;
    }
    callback->add_groups((*current_callback_)->groups);
  }
  callback->state = Entry::State::ready;
  ready_callbacks_[callback->thread]++;
  start_next_callback(callback->thread);
  return true;
}

// Callbacks start in the order of the list, so no callback waits for a later callback, nor for the
// callback that attached it. A callback overtakes an earlier one only if the earlier one waits for
// something that may need it, such as a receive.
void Sequencer::start_next_callback(uint64_t thread) {
  const auto ready = ready_callbacks_.find(thread);
  if (ready == ready_callbacks_.end())
    return;
  bool may_overtake = false;
  for (auto position = list_.begin(); position != list_.end(); ++position) {
    if (!position->is_callback_before(nullptr, thread))
      continue;
    if (position->state != Entry::State::ready) {
      // A callback whose future is incomplete may be chained to a callback that was overtaken.
      may_overtake =
          position->state == Entry::State::waiting
              ? may_overtake || position->waits_for_p2p
              : position->blocked_on.value_or(Blocked::collective) != Blocked::collective;
      if (!may_overtake)
        return;
      continue;
    }
    if (--ready->second == 0)
      ready_callbacks_.erase(ready);
    position->state = Entry::State::active;
    running_callbacks_.push_back(position);
    record_progress(thread);
    return post([this, position] { run_callback(position); });
  }
}

void Sequencer::run_callback(Position callback) {
  allow_concurrent_tasks();
  current_callback_ = callback;
  callback->run(callback->number);
  current_callback_.reset();
  const std::lock_guard lock(mutex_);
  const uint64_t thread = callback->thread;
  record_progress(thread);
  running_callbacks_.remove(callback);
  try_start(erase(callback));
  start_next_callback(thread);
}

bool Sequencer::is_deferred_by_caller(uint64_t batch_number) {
  if (!current_callback_)
    return false;
  const Position callback = *current_callback_;
  const std::lock_guard lock(mutex_);
  const auto position = find(batch_number);
  if (position == list_.end() || !callback->blocks(*position))
    return false;
  return std::none_of(list_.begin(), callback,
                      [&](const Entry &entry) { return &entry == &*position; });
}

Sequencer::Blocked::Blocked(Cause cause)
    : callback_(current_callback_ ? &**current_callback_ : nullptr) {
  if (callback_ == nullptr)
    return;
  const std::lock_guard lock(get().mutex_);
  outer_ = std::exchange(callback_->blocked_on, cause);
  if (cause != collective) {
    get().start_next_callback(callback_->thread);
    get().changed_.notify_all();
  }
}

Sequencer::Blocked::~Blocked() {
  if (callback_ == nullptr)
    return;
  const std::lock_guard lock(get().mutex_);
  callback_->blocked_on = outer_;
  get().record_progress(callback_->thread);
}

// ---- The library does not know of deferred batches, so their timeouts are enforced here ----

void Sequencer::record_progress(uint64_t thread) {
  const auto now = Clock::now();
  for (const Position callback : running_callbacks_)
    if (callback->thread == thread)
      callback->since = now;
}

std::exception_ptr Sequencer::stall_error(Position deferred) {
  const auto blocker = std::find_if(list_.begin(), deferred,
                                    [&](const Entry &entry) { return entry.blocks(*deferred); });
  if (blocker == deferred || blocker->batch)
    return nullptr;
  const Milliseconds timeout = deferred->batch->info().group->timeout();
  const auto is_stalled = [&](Position callback) {
    return callback->thread == blocker->thread && callback->blocked_on != Blocked::collective &&
           callback->blocked_on != Blocked::p2p &&
           Clock::now() > std::max(deferred->since, callback->since) + timeout + stall_margin;
  };
  if (timeout.count() <= 0 ||
      std::none_of(running_callbacks_.begin(), running_callbacks_.end(), is_stalled))
    return nullptr;
  return make_error("ECCL timeout: a collective was deferred for ", timeout.count(),
                    " ms behind a future's callback that has not returned. A callback must not "
                    "wait for a collective that was issued after it was attached.");
}

void Sequencer::schedule_timeout_check() {
  if (!std::exchange(is_check_scheduled_, true))
    post_after(timeout_check_interval, [this] { check_timeouts(); });
}

void Sequencer::check_timeouts() {
  std::vector<std::pair<BatchPointer, std::exception_ptr>> deferred;
  std::unique_lock lock(mutex_);
  for (auto position = list_.begin(); position != list_.end(); ++position)
    if (position->batch && position->state == Entry::State::ready)
      deferred.emplace_back(position->batch, stall_error(position));
  is_check_scheduled_ = false;
  if (!deferred.empty())
    schedule_timeout_check();
  lock.unlock();
  for (const auto &[batch, stall] : deferred)
    if (stall)
      batch->fail_deferred(stall);
    else if (!batch->info().group->handle_if_open())
      batch->fail_deferred(make_error(Communicator::closed_error));
}

} // namespace eccl
