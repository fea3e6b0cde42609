#include "communicator.h"

#include "intra_op_pool.h"
#include "prune.h"
#include "signals.h"

namespace eccl {

Communicator::Handle::~Handle() {
  if (comm != nullptr)
    (needs_abort ? ecclCommAbort : ecclCommDestroy)(comm);
}

// ---- Creation ----

ecclUniqueId to_unique_id(c10::ArrayRef<int64_t> bytes) {
  ecclUniqueId id;
  require(bytes.size() == sizeof id, "the value that rank 0 put in the store is not an ECCL id");
  std::copy(bytes.begin(), bytes.end(), reinterpret_cast<uint8_t *>(id.internal));
  return id;
}

std::shared_ptr<Communicator> Communicator::unconnected(int rank, int size, Milliseconds timeout,
                                                        Settings settings) {
  auto communicator = std::make_shared<Communicator>();
  communicator->rank_ = rank;
  communicator->size_ = size;
  communicator->timeout_ = timeout;
  communicator->settings_ = std::move(settings);
  return communicator;
}

std::shared_ptr<Communicator> Communicator::make(Milliseconds timeout, const Settings &settings,
                                                 Create create) {
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  config.timeoutMs = to_timeout_ms(timeout);
  config.commName = settings.name.c_str();
  config.interfaces = settings.interfaces.empty() ? nullptr : settings.interfaces.c_str();
  config.idle = run_signal_handlers;
  if (settings.deterministic) // otherwise ECCL_DETERMINISTIC decides
    config.deterministic = 1;
  config.quantizeBits = settings.quantize_bits;
  lend_intra_op_pool(config);
  auto communicator = unconnected(0, 0, timeout, settings);
  communicator->handle_ = std::make_shared<Handle>();
  communicator->abortable_ = communicator->handle_;
  check(interruptibly([&] { return create(&communicator->handle_->comm, &config); }));
  check(ecclCommUserRank(communicator->handle_->comm, &communicator->rank_));
  check(ecclCommCount(communicator->handle_->comm, &communicator->size_));
  check(ecclCommHostCount(communicator->handle_->comm, &communicator->hosts_));
  communicator->pairs_.resize(communicator->size_);
  communicator->handle_->unread_layouts.resize(communicator->size_);
  return communicator;
}

std::shared_ptr<Communicator> Communicator::join(const ecclUniqueId &id, int rank, int size,
                                                 Milliseconds timeout, const Settings &settings) {
  return make(timeout, settings, [&](ecclComm_t *comm, const ecclConfig_t *config) {
    return ecclCommInitRankConfig(comm, size, id, rank, config);
  });
}

// ecclCommSplit would need every rank, but PyTorch does not call this equally often on the ranks
// outside the new group. So the first member sends a new id to the other members.
std::shared_ptr<Communicator> Communicator::split(const std::vector<int> &members,
                                                  Milliseconds timeout) {
  const auto position = std::find(members.begin(), members.end(), rank_);
  if (position == members.end())
    return nullptr;
  const int first = members[0];
  ecclUniqueId id;
  const auto parent = handle();
  if (rank_ == first)
    check(ecclCommGetUniqueId(parent->comm, &id));
  for (const int peer : rank_ == first ? members : std::vector{first}) {
    ecclComm_t pair = nullptr;
    check(find_pair(*parent, peer, &pair));
    const int root = rank_in_pair(first, rank_ == first ? peer : rank_);
    check(interruptibly(
        [&] { return ecclBroadcast(&id, &id, sizeof id, ecclUint8, root, pair, nullptr); }));
  }
  return join(id, static_cast<int>(position - members.begin()), static_cast<int>(members.size()),
              timeout,
              {settings_.name + ":split", settings_.interfaces, settings_.deterministic, 0});
}

std::shared_ptr<Communicator> Communicator::shrink(const std::vector<int> &excluded, int flags,
                                                   Milliseconds timeout) {
  Settings settings = settings_;
  settings.name += ":shrunk";
  auto shrunk = make(timeout, settings, [&](ecclComm_t *comm, const ecclConfig_t *config) {
    return ecclCommShrink(handle()->comm, excluded.data(), static_cast<int>(excluded.size()), comm,
                          config, flags);
  });
  // PyTorch closes this communicator next, and closing must not wait for a rank that has stalled.
  is_aborted_by_shrink_ = (flags & ECCL_SHRINK_ABORT) != 0;
  const std::lock_guard lock(mutex_);
  for (Tracked &call : tracked_)
    call.must_complete &= !is_aborted_by_shrink_;
  return shrunk;
}

// ---- Queries ----

std::vector<int> Communicator::failed_ranks() {
  std::vector<int> ranks(size_);
  int count = 0;
  check(ecclCommGetFailedRanks(handle()->comm, ranks.data(), size_, &count));
  ranks.resize(count);
  return ranks;
}

ecclResult_t Communicator::find_pair(const Handle &handle, int peer, ecclComm_t *pair) {
  const std::lock_guard lock(mutex_);
  *pair = peer >= 0 && peer < size_ ? pairs_[peer] : nullptr;
  if (*pair != nullptr)
    return ecclSuccess;
  if (const ecclResult_t result = ecclCommPair(handle.comm, peer, pair))
    return result;
  pairs_[peer] = *pair;
  return ecclCommSetTimeout(*pair, to_timeout_ms(timeout_));
}

std::shared_ptr<Communicator::Handle> Communicator::handle_if_open() {
  const std::lock_guard lock(mutex_);
  return handle_;
}

std::shared_ptr<Communicator::Handle> Communicator::handle() {
  auto open = handle_if_open();
  require(open != nullptr, closed_error);
  return open;
}

// ---- Timeouts ----

Milliseconds Communicator::timeout() {
  const std::lock_guard lock(mutex_);
  return timeout_;
}

void Communicator::set_timeout(Milliseconds timeout) {
  const std::lock_guard lock(mutex_);
  timeout_ = timeout;
  if (!handle_)
    return;
  ecclCommSetTimeout(handle_->comm, to_timeout_ms(timeout));
  for (ecclComm_t pair : pairs_)
    if (pair != nullptr)
      ecclCommSetTimeout(pair, to_timeout_ms(timeout));
}

// ---- Closing ----

void Communicator::track(const Event &event, bool must_complete) {
  const std::lock_guard lock(mutex_);
  append_and_prune(tracked_, Tracked{event, must_complete},
                   [](const Tracked &tracked) { return tracked.event.expired(); });
}

void Communicator::count_blocked_receives(int change) {
  const std::lock_guard lock(mutex_);
  blocked_receives_ += change;
}

void Communicator::drain(Handle &handle, Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  const std::vector<Tracked> tracked = tracked_;
  lock.unlock();

  handle.needs_abort = true; // stays set if a signal handler interrupts a wait
  const auto time_left = [&] { return to_timeout_ms(time_until(deadline)); };
  interruptibly([&] { return ecclStreamSynchronizeFor(handle.collectives.get(), time_left()); });
  bool is_busy = false;
  for (const Tracked &call : tracked)
    if (const Event event = is_busy && !call.must_complete ? nullptr : call.event.lock())
      is_busy |=
          ecclInProgress == interruptibly([&] {
            return ecclEventSynchronizeFor(event.get(), call.must_complete ? time_left() : 0);
          });
  handle.needs_abort = is_busy;
}

// The caller holds the mutex.
bool Communicator::has_required_calls(const Handle &handle) {
  const auto is_pending = [](const Tracked &call) {
    const Event event = call.must_complete ? call.event.lock() : nullptr;
    return event && ecclEventQuery(event.get()) == ecclInProgress;
  };
  return ecclStreamQuery(handle.collectives.get()) == ecclInProgress ||
         std::any_of(tracked_.begin(), tracked_.end(), is_pending);
}

// ecclCommFinalize tells the peers that this rank is closing, so calls that neither side will match
// fail at once. It would also wait for pending receives, so it is aborted once only receives
// remain.
void Communicator::finalize(const std::shared_ptr<Handle> &handle) {
  // Each pending receive owns a reference, so the use count says whether any remain. The receives
  // cannot be polled: polling a receive whose peer has left would fail all calls of that pair.
  const auto receives = std::make_shared<char>();
  using Share = std::shared_ptr<char>;
  std::unique_lock lock(mutex_);
  for (const Tracked &call : tracked_)
    if (const Event event = call.must_complete ? nullptr : call.event.lock())
      ecclEventAddCallback(
          event.get(), [](ecclResult_t, void *share) { delete static_cast<Share *>(share); },
          new Share(receives));
  const auto only_receives_remain = [&] {
    return (receives.use_count() > 1 || blocked_receives_ > 0) && !has_required_calls(*handle);
  };
  // The handle's last owner aborts it, but a thread in a blocking receive would never let go.
  if (handle.use_count() == 1 && only_receives_remain())
    return;
  lock.unlock();
  handle->needs_abort = true; // stays set if a signal handler interrupts the wait
  const auto abort_receives = [&] {
    std::unique_lock relock(mutex_);
    if (handle->comm == nullptr || handle.use_count() != 1 + blocked_receives_ ||
        !only_receives_remain())
      return;
    abortable_.reset();
    ecclComm_t comm = std::exchange(handle->comm, nullptr);
    // Aborting may wait for a thread that is blocked in a receive, and then calls this again.
    relock.unlock();
    ecclCommAbort(comm);
  };
  interruptibly([&] { return ecclCommFinalize(handle->comm); }, abort_receives);
}

void Communicator::close() {
  std::unique_lock lock(mutex_);
  const auto handle = std::move(handle_);
  lock.unlock();
  if (!handle)
    return;
  finalize(handle);
  drain(*handle, Clock::time_point::max());
}

void Communicator::abandon() {
  std::unique_lock lock(mutex_);
  const auto handle = std::move(handle_);
  lock.unlock();
  if (!handle)
    return;
  drain(*handle, Clock::now());
  if (handle->needs_abort || handle.use_count() > 1)
    abort();
}

void Communicator::abort() {
  std::unique_lock lock(mutex_);
  const auto handle = abortable_.lock();
  handle_.reset();
  lock.unlock();
  if (handle) {
    handle->needs_abort = true;
    ecclCommRevoke(handle->comm, 0);
  }
}

} // namespace eccl
