#include "sequencer.h"

#include "per_process.h"
#include "signals.h"
#include "task_queue.h"
#include "thread_id.h"

namespace eccl {
namespace {

template <class A, class B, class Test> bool any_pair(const A &some, const B &others, Test test) {
  for (const auto &one : some)
    for (const auto &other : others)
      if (test(one, other))
        return true;
  return false;
}

bool share_channel(const BatchInfo &a, const BatchInfo &b) {
  return a.group == b.group && any_pair(a.channels, b.channels, [](const auto &x, const auto &y) {
           return x.tag == y.tag && x.receives == y.receives &&
                  (x.peer == y.peer || std::max(x.peer, y.peer) == any_rank);
         });
}

bool reads_result_of(const BatchInfo &reader, const BatchInfo &writer) {
  return any_pair(reader.accesses, writer.accesses, [](const Access &read, const Access &write) {
    return read.reads && write.writes() && read.conflicts_with(write);
  });
}

// Returns whether the library orders the two batches by itself: they share a stream, and nothing is
// copied between them.
bool stream_orders(const BatchInfo &earlier, const BatchInfo &later) {
  return earlier.group == later.group && earlier.torch_stream == later.torch_stream &&
         !earlier.has_p2p && !later.has_p2p && !earlier.has_epilogues && !later.has_prologues;
}

} // namespace

thread_local std::optional<Sequencer::Position> Sequencer::current_callback_;

Sequencer &Sequencer::get() {
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { current_callback_.reset(); });
  return per_process<Sequencer>();
}

uint64_t Sequencer::current_thread() {
  return current_callback_ ? (*current_callback_)->thread : unique_thread_id();
}

// ---- The list ----

Sequencer::Position Sequencer::insert(Entry::State state) {
  Entry entry{};
  entry.number = ++entries_;
  entry.thread = current_thread();
  entry.outermost = current_callback_ ? (*current_callback_)->outermost : entry.number;
  entry.state = state;
  is_empty_ = false;
  return list_.insert(current_callback_.value_or(list_.end()), std::move(entry));
}

Sequencer::Position Sequencer::find(uint64_t batch_number) {
  const auto found = batches_.find(batch_number);
  return found == batches_.end() ? list_.end() : found->second;
}

// Returns the numbers of the deferred batches that the entry was blocking.
std::vector<uint64_t> Sequencer::erase(Position position) {
  std::vector<uint64_t> dependents = std::move(position->dependents);
  if (position->batch) {
    batches_.erase(position->batch->number());
    listed_p2p_batches_ -= position->batch->info().has_p2p ? 1 : 0;
  }
  list_.erase(position);
  return dependents;
}

bool Sequencer::Entry::is_callback_before(const Communicator *group, uint64_t of_thread) const {
  if (batch || state == State::reserved)
    return false;
  // A message may never come, so a callback that waits for one does not claim further groups.
  return thread == of_thread || std::find(groups.begin(), groups.end(), group) != groups.end() ||
         (group != nullptr && !waits_for_p2p && group->users.is_kept_by(thread));
}

bool Sequencer::Entry::blocks(const Entry &later) const {
  const BatchInfo &other = later.batch->info();
  if (!batch)
    return other.is_ordered_with_callbacks && is_callback_before(other.group, later.thread);
  const BatchInfo &own = batch->info();
  return share_channel(own, other) ||
         any_pair(own.accesses, other.accesses, std::mem_fn(&Access::conflicts_with));
}

void Sequencer::Entry::record_in_group() const {
  batch->info().group->last_collective_at = outermost;
  batch->info().group->users.record(thread);
}

// Returns the nearest blocker, so that in a long queue each batch waits only for the batch before
// it.
Sequencer::Entry *Sequencer::find_blocker(Position position) {
  const auto found = std::find_if(std::make_reverse_iterator(position), list_.rend(),
                                  [&](const Entry &entry) { return entry.blocks(*position); });
  return found == list_.rend() ? nullptr : &*found;
}

bool Sequencer::must_wait_for_memory(const BatchInfo &info) {
  bool is_busy = false;
  for (const Access &access : info.accesses)
    if (access.reads || access.write == Write::direct)
      running().for_each_conflict(access, [&](const Access &, const auto &earlier) {
        if (!stream_orders(earlier->info(), info)) {
          is_busy = true;
          earlier->watch(SequencedBatch::Waiting::yes);
        }
      });
  return is_busy;
}

// Starts each of these deferred batches, or records what it now waits for. Every change of the
// sequencer's state ends with this call.
void Sequencer::try_start(c10::ArrayRef<uint64_t> batch_numbers) {
  for (const uint64_t number : batch_numbers) {
    const auto position = find(number);
    if (position == list_.end() || position->state != Entry::State::ready)
      continue;
    if (Entry *blocker = find_blocker(position)) {
      blocker->dependents.push_back(number);
    } else if (must_wait_for_memory(position->batch->info())) {
      waiting_for_memory_.push_back(number);
    } else {
      position->state = Entry::State::active;
      post([batch = position->batch, error = position->input_error] {
        batch->start_deferred(error);
      });
    }
  }
  update_is_empty();
  changed_.notify_all();
}

void Sequencer::update_is_empty() {
  is_empty_ = list_.empty() && !unindexed_ && running_.empty() && collectives_.empty();
}

// ---- The memory of running batches ----

const AccessIndex &Sequencer::running() {
  if (const auto batch = std::exchange(unindexed_, nullptr)) {
    for (const Access &access : batch->info().accesses)
      if (access.writes())
        running_.erase_covered_by(access.region);
    for (const Access &access : batch->info().accesses)
      running_.insert(access, batch);
  }
  return running_;
}

void Sequencer::erase_accesses(const SequencedBatch &batch) {
  if (unindexed_.get() == &batch)
    unindexed_.reset();
  else
    for (const Access &access : batch.info().accesses)
      running_.erase(access, batch);
}

// ---- Batches ----

bool Sequencer::is_in_use(const Access &access, bool only_by_p2p) {
  if (is_empty_)
    return false;
  const std::lock_guard lock(mutex_);
  bool found = false;
  running().for_each_conflict(access, [&](const Access &, const auto &earlier) {
    found |= !only_by_p2p || earlier->info().has_p2p;
  });
  if (only_by_p2p && listed_p2p_batches_ == 0)
    return found;
  const auto conflicts = [&](const Entry &deferred) {
    return deferred.batch && (!only_by_p2p || deferred.batch->info().has_p2p) &&
           any_pair(deferred.batch->info().accesses, c10::ArrayRef(access),
                    std::mem_fn(&Access::conflicts_with));
  };
  return found || std::any_of(list_.begin(), current_callback_.value_or(list_.end()), conflicts);
}

Sequencer::Admission Sequencer::enqueue(const BatchPointer &batch, bool may_run) {
  const BatchInfo &info = batch->info();
  const std::lock_guard lock(mutex_);
  if (current_callback_ && (*current_callback_)->has_outlived_group &&
      (*current_callback_)->outermost < info.group->created_at)
    return Admission::stale;
  if (info.has_collectives && current_callback_ &&
      (*current_callback_)->outermost < info.group->last_collective_at)
    return Admission::overtaken;
  const auto position = insert(Entry::State::active);
  position->batch = batch;
  batches_.emplace(batch->number(), position);
  listed_p2p_batches_ += info.has_p2p ? 1 : 0;
  if (find_blocker(position) != nullptr || must_wait_for_memory(info))
    return Admission::defer;
  if (!may_run || !predecessors(info).empty())
    return Admission::start;
  if (info.has_collectives)
    position->record_in_group();
  erase(position);
  update_is_empty();
  return Admission::run;
}

void Sequencer::defer(const SequencedBatch &batch) {
  const std::lock_guard lock(mutex_);
  const auto position = find(batch.number());
  position->state = Entry::State::ready;
  position->since = Clock::now();
  try_start(batch.number());
  schedule_timeout_check();
}

bool Sequencer::claim_deferred(const SequencedBatch &batch) {
  const std::lock_guard lock(mutex_);
  const auto position = find(batch.number());
  if (position == list_.end() || position->state != Entry::State::ready)
    return false;
  position->state = Entry::State::active;
  return true;
}

Batches Sequencer::predecessors(const BatchInfo &info) {
  Batches earlier;
  for (const Access &access : info.accesses)
    if (access.write == Write::copy_back)
      running().for_each_conflict(
          access, [&](const Access &, const auto &batch) { earlier.push_back(batch); });
  for (const Collective &collective : collectives_)
    if (info.has_collectives && collective.batch->info().group == info.group &&
        (info.is_barrier || (collective.finishes_after_library && !collective.waits_for_p2p)))
      earlier.push_back(collective.batch);
  return earlier;
}

void Sequencer::record_collective(const BatchPointer &batch, const Batches &earlier) {
  const BatchInfo &info = batch->info();
  const auto involves_p2p = [this](const BatchPointer &other) {
    return other->info().has_p2p ||
           std::any_of(collectives_.begin(), collectives_.end(), [&](const Collective &collective) {
             return collective.batch == other && collective.waits_for_p2p;
           });
  };
  // Later collectives may overtake a collective that waits for a send or receive, but never a
  // barrier.
  const bool waits_for_p2p =
      info.has_p2p ||
      (!info.is_barrier && std::any_of(earlier.begin(), earlier.end(), involves_p2p));
  const auto is_replaced = [&](const Collective &collective) {
    const BatchInfo &other = collective.batch->info();
    return other.group == info.group && other.torch_stream == info.torch_stream &&
           !collective.waits_for_p2p && !waits_for_p2p;
  };
  collectives_.erase(std::remove_if(collectives_.begin(), collectives_.end(), is_replaced),
                     collectives_.end());
  const bool finishes_after_library = info.has_epilogues || !earlier.empty();
  if (finishes_after_library || info.torch_stream || waits_for_p2p)
    collectives_.push_back({batch, finishes_after_library, waits_for_p2p});
}

void Sequencer::on_started(const BatchPointer &batch,
                           c10::function_ref<void(const Batches &)> change_state) {
  const BatchInfo &info = batch->info();
  Batches earlier; // declared first, so that it is destroyed after the mutex is released
  const std::lock_guard lock(mutex_);
  const auto position = find(batch->number());
  earlier = predecessors(info);
  if (info.has_collectives) {
    position->record_in_group();
    record_collective(batch, earlier);
  }
  const auto dependents = erase(position);
  running();
  unindexed_ = batch;
  change_state(earlier);
  try_start(dependents);
}

void Sequencer::on_finished(const SequencedBatch &batch, const std::exception_ptr &error,
                            c10::function_ref<void()> change_state) {
  const BatchInfo &info = batch.info();
  const std::lock_guard lock(mutex_);
  if (error) {
    const auto position = find(batch.number()); // found only if the batch never started
    const bool has_started = position == list_.end();
    for (auto later = has_started ? list_.begin() : std::next(position); later != list_.end();
         ++later)
      if (later->batch && reads_result_of(later->batch->info(), info))
        later->input_error = error;
    if (!has_started)
      try_start(erase(position));
  }
  erase_accesses(batch);
  const auto is_own = [&](const Collective &other) { return other.batch.get() == &batch; };
  collectives_.erase(std::remove_if(collectives_.begin(), collectives_.end(), is_own),
                     collectives_.end());
  change_state();
  try_start(std::exchange(waiting_for_memory_, {}));
}

void Sequencer::release_memory(const SequencedBatch &batch) {
  const std::lock_guard lock(mutex_);
  erase_accesses(batch);
  try_start(std::exchange(waiting_for_memory_, {}));
}

// ---- Groups ----

void Sequencer::on_group_created(Communicator &group) {
  const std::lock_guard lock(mutex_);
  group.created_at = current_callback_ ? (*current_callback_)->outermost : ++entries_;
  group.users.set_creator(current_thread());
}

void Sequencer::on_group_closed() {
  const std::lock_guard lock(mutex_);
  for (Entry &entry : list_)
    entry.has_outlived_group = true;
}

bool Sequencer::reads_pending_receive(const BatchInfo &info) {
  bool found = false;
  for (const Access &access : info.accesses)
    if (access.reads)
      running().for_each_conflict(access, [&](const Access &, const auto &earlier) {
        found |= earlier->info().group == info.group && !earlier->info().must_complete;
      });
  return found;
}

// Closing a group cancels its receives. So this waits neither for the calls nor for the callbacks
// that depend on a receive.
void Sequencer::wait_for_deferred_calls(Communicator &group, Clock::time_point deadline) {
  const uint64_t thread = current_thread();
  const auto is_clear = [&] {
    bool is_behind_p2p = false;
    std::vector<const Entry *> to_cancel;
    for (auto entry = list_.begin(); entry != current_callback_.value_or(list_.end()); ++entry) {
      if (entry->is_callback_before(&group, thread)) {
        is_behind_p2p |= entry->state == Entry::State::waiting ? entry->waits_for_p2p
                                                               : entry->blocked_on == Blocked::p2p;
        if (!is_behind_p2p)
          return false;
      } else if (entry->batch && entry->batch->info().group == &group) {
        const auto blocks = [&](const Entry *earlier) { return earlier->blocks(*entry); };
        if (reads_pending_receive(entry->batch->info()) ||
            std::any_of(to_cancel.rbegin(), to_cancel.rend(), blocks))
          to_cancel.push_back(&*entry);
        else if (entry->batch->info().must_complete)
          return false;
      }
    }
    return true;
  };
  const Blocked blocked(Blocked::deferred_call);
  wait_interruptibly(std::min(deadline, deadline_after(group.timeout())), [&](auto time) {
    std::unique_lock lock(mutex_);
    return changed_.wait_until(lock, time, is_clear);
  });
}

Batches Sequencer::last_collectives(const Communicator &group) {
  Batches last;
  const std::lock_guard lock(mutex_);
  for (const Collective &collective : collectives_)
    if (collective.batch->info().group == &group)
      last.push_back(collective.batch);
  return last;
}

} // namespace eccl
