#include "communicator.h"

#include "pairs.h"
#include "signals.h"
#include "sweeping.h"

#include <c10/util/ScopeExit.h>

namespace eccl {

Communicator::Handle::~Handle() {
  if (comm != nullptr)
    (has_abandoned_calls ? ecclCommAbort : ecclCommDestroy)(comm);
}

// ---- Making ----

std::shared_ptr<Communicator> Communicator::make(std::string name, Milliseconds timeout,
                                                 Create create) {
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  config.timeoutMs = to_library(timeout);
  config.commName = name.c_str();
  config.idle = run_signal_handlers;
  auto made = std::make_shared<Communicator>();
  made->timeout_ = timeout;
  made->handle_ = std::make_shared<Handle>();
  made->abortable_ = made->handle_;
  check(interruptibly([&] { return create(&made->handle_->comm, &config); }));
  made->name_ = std::move(name);
  check(ecclCommUserRank(made->handle_->comm, &made->rank_));
  check(ecclCommCount(made->handle_->comm, &made->size_));
  return made;
}

std::shared_ptr<Communicator> Communicator::join(const ecclUniqueId &id, int rank, int size,
                                                 const std::string &name, Milliseconds timeout) {
  return make(name, timeout, [&](ecclComm_t *comm, const ecclConfig_t *config) {
    return ecclCommInitRankConfig(comm, size, id, rank, config);
  });
}

// Not ecclCommSplit, which needs all ranks: PyTorch asks the others a different number of times.
std::shared_ptr<Communicator> Communicator::split(const std::vector<int> &members,
                                                  Milliseconds timeout) {
  const auto place = std::find(members.begin(), members.end(), rank_);
  if (place == members.end())
    return nullptr;
  const int first = members[0];
  ecclUniqueId id;
  if (rank_ == first)
    check(ecclGetUniqueId(&id));
  const auto parent = handle();
  for (const int peer : rank_ == first ? members : std::vector{first}) {
    ecclComm_t pair = nullptr;
    check(find_pair(parent->comm, peer, this->timeout(), &pair));
    const int root = rank_in_pair(first, rank_ == first ? peer : rank_);
    check(interruptibly(
        [&] { return ecclBroadcast(&id, &id, sizeof id, ecclUint8, root, pair, nullptr); }));
  }
  return join(id, static_cast<int>(place - members.begin()), static_cast<int>(members.size()),
              name_ + ":split", timeout);
}

std::shared_ptr<Communicator> Communicator::shrink(const std::vector<int> &excluded, int flags,
                                                   Milliseconds timeout) {
  auto rest = make(name_ + ":shrunk", timeout, [&](ecclComm_t *comm, const ecclConfig_t *config) {
    return ecclCommShrink(handle()->comm, excluded.data(), static_cast<int>(excluded.size()), comm,
                          config, flags);
  });
  // PyTorch closes this communicator next, which must not wait for a rank that has stalled.
  const std::lock_guard lock(mutex_);
  for (Tracked &call : tracked_)
    call.is_owed &= flags != ECCL_SHRINK_ABORT;
  return rest;
}

// ---- Asking ----

std::vector<int> Communicator::failed_ranks() {
  std::vector<int> ranks(size_);
  int count = 0;
  check(ecclCommGetFailedRanks(handle()->comm, ranks.data(), size_, &count));
  ranks.resize(count);
  return ranks;
}

std::shared_ptr<Communicator::Handle> Communicator::handle_if_open() {
  const std::lock_guard lock(mutex_);
  return handle_;
}

std::shared_ptr<Communicator::Handle> Communicator::handle() {
  auto open = handle_if_open();
  require(open != nullptr, "this ECCL process group has been destroyed or aborted");
  return open;
}

// ---- Timeouts ----

Milliseconds Communicator::timeout() {
  const std::lock_guard lock(mutex_);
  return timeout_;
}

void Communicator::apply_timeout() {
  if (const Handle *handle = handle_ ? handle_.get() : closing_)
    ecclCommSetTimeout(handle->comm,
                       to_library(overrides_.empty() ? timeout_ : overrides_.front()));
}

void Communicator::set_timeout(Milliseconds timeout) {
  const std::lock_guard lock(mutex_);
  timeout_ = timeout;
  apply_timeout();
}

std::shared_ptr<void> Communicator::override_timeout(Milliseconds timeout) {
  const std::lock_guard lock(mutex_);
  const auto place = overrides_.insert(overrides_.end(), timeout);
  apply_timeout();
  return {this, [self = shared_from_this(), place](void *) {
            const std::lock_guard relock(self->mutex_);
            self->overrides_.erase(place);
            self->apply_timeout();
          }};
}

// ---- Closing ----

void Communicator::track(const Event &event, bool is_owed) {
  const std::lock_guard lock(mutex_);
  append_sweeping(tracked_, Tracked{event, is_owed},
                  [](const Tracked &tracked) { return tracked.event.expired(); });
}

void Communicator::drain(Handle &handle, Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  const std::vector<Tracked> tracked = tracked_;
  lock.unlock();

  handle.has_abandoned_calls = true; // in case a wait is interrupted
  const auto time_left = [&] { return to_library(time_until(deadline)); };
  interruptibly([&] { return ecclStreamSynchronizeFor(handle.collectives.get(), time_left()); });
  bool is_busy = false;
  for (const Tracked &call : tracked)
    if (const Event event = call.event.lock())
      is_busy |= ecclInProgress == interruptibly([&] {
                   return ecclEventSynchronizeFor(event.get(), call.is_owed ? time_left() : 0);
                 });
  handle.has_abandoned_calls = is_busy;
}

void Communicator::close() {
  std::unique_lock lock(mutex_);
  const auto handle = std::move(handle_);
  if (!handle)
    return;
  closing_ = handle.get();
  lock.unlock();
  const auto at_the_end = c10::make_scope_exit([&] {
    const std::lock_guard relock(mutex_);
    closing_ = nullptr;
  });
  drain(*handle, Clock::time_point::max());
}

void Communicator::abort() {
  if (const auto handle = abortable_.lock()) {
    std::unique_lock lock(mutex_);
    handle_.reset();
    lock.unlock();
    handle->has_abandoned_calls = true;
    ecclCommRevoke(handle->comm, 0);
  }
}

} // namespace eccl
