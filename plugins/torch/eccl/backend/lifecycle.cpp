#include "lifecycle.h"

#include "process_exit.h"

#include <torch/csrc/distributed/c10d/PrefixStore.hpp>

namespace eccl {
namespace {

thread_local bool is_attaching_recorder = false;

} // namespace

void set_attaching_recorder(bool is_attaching) {
  is_attaching_recorder = is_attaching;
}

Lifecycle::Membership::Membership(const std::shared_ptr<Communicator> &joined, StorePointer kept)
    : communicator(joined), scheduler(joined), store(std::move(kept)),
      gloo(store, joined->rank(), joined->size()) {
  register_for_exit(joined);
  Sequencer::get().on_group_created(*joined);
}

Lifecycle::Lifecycle(const std::shared_ptr<Communicator> &communicator, Role role,
                     const StorePointer &store)
    : c10d::Backend(communicator->rank(), communicator->size()), role_(role),
      options_(c10::make_intrusive<Options>("eccl", communicator->timeout())),
      membership_(&memberships_.emplace_back(
          communicator, role.replaces_gloo || role.is_reconfigurable ? store : nullptr)) {}

// ---- Queries ----

const std::string Lifecycle::getBackendName() const {
  if (!is_attaching_recorder)
    return "eccl";
  is_recorded_ = true;
  return "gloo";
}

c10d::ErrorType Lifecycle::getError() {
  ecclResult_t error = ecclSuccess;
  if (const auto handle = communicator()->handle_if_open())
    check(ecclCommGetAsyncError(handle->comm, &error));
  switch (error) {
  case ecclSuccess:
    return c10d::ErrorType::SUCCESS;
  case ecclTimeout:
    return c10d::ErrorType::TIMEOUT;
  case ecclRemoteError:
    return c10d::ErrorType::REMOTE_ERROR;
  default:
    return c10d::ErrorType::COMM_ERROR;
  }
}

c10::intrusive_ptr<Lifecycle::Options> Lifecycle::getBackendOptions() {
  options_->timeout = communicator()->timeout();
  return options_;
}

c10d::Backend &Lifecycle::gloo() const {
  // The batch's Work would not cover the call.
  require(!scheduler().is_coalescing(),
          "device tensors go to Gloo, which cannot coalesce calls on them");
  // A rank that makes this call on CPU tensors then finds a mismatch, and does not wait for ever.
  scheduler().reject(true);
  return membership_.load()->gloo.get(communicator()->timeout());
}

// ---- Ending ----

void Lifecycle::shutdown() {
  if (is_exiting())
    return;
  if (c10d::Backend *created = gloo_if_created())
    created->shutdown();
  Communicator &closing = *communicator();
  Sequencer &sequencer = Sequencer::get();
  if (!closing.is_aborted_by_shrink())
    sequencer.wait_for_deferred_calls(closing);
  sequencer.on_group_closed();
  closing.close();
  if (closing.is_aborted_by_shrink())
    return;
  for (const auto &batch : sequencer.last_collectives(closing))
    static_cast<Batch &>(*batch).wait(std::nullopt);
}

void Lifecycle::abort() {
  aborts_++;
  Sequencer::get().on_group_closed();
  communicator()->abort();
  if (c10d::Backend *created = gloo_if_created())
    created->abort();
}

// ---- Other peers ----

Milliseconds Lifecycle::timeout_of(const c10::intrusive_ptr<Options> &options) const {
  return options ? options->timeout : communicator()->timeout();
}

BackendPointer Lifecycle::split(const StorePointer &store, const std::vector<int> &ranks,
                                const c10::intrusive_ptr<Options> &options) {
  const auto part = communicator()->split(ranks, timeout_of(options));
  return part ? make_child(part, store) : nullptr;
}

BackendPointer Lifecycle::shrink(const std::vector<int64_t> &excluded, int flags,
                                 const c10::intrusive_ptr<Options> &options) {
  if ((flags & ECCL_SHRINK_ABORT) == 0)
    Sequencer::get().wait_for_deferred_calls(*communicator());
  StorePointer store = membership_.load()->store;
  if (store)
    store = c10::make_intrusive<c10d::PrefixStore>("shrunk", store);
  return make_child(
      communicator()->shrink({excluded.begin(), excluded.end()}, flags, timeout_of(options)),
      store);
}

#ifdef C10D_BACKEND_HAS_RECONFIGURE
constexpr const char *not_reconfigurable =
    "this process group was created without enable_reconfigure=True";

c10d::ReconfigureHandle Lifecycle::get_reconfigure_handle() const {
  require(role_.is_reconfigurable, not_reconfigurable);
  return reconfiguration_.handle();
}

WorkPointer Lifecycle::reconfigure(const c10d::ReconfigureOptions &options) {
  require(role_.is_reconfigurable, not_reconfigurable);
  const auto plan = reconfiguration_.plan(options, memberships_.front().store);
  const unsigned earlier_aborts = aborts_;
  Communicator &old = *communicator();
  Sequencer::get().on_group_closed();
  old.abandon();
  if (c10d::Backend *created = gloo_if_created())
    created->abort();
  const auto joined = plan.join(options.timeout.value_or(old.timeout()), old.settings());
  joined->set_timeout(old.timeout());
  membership_ = &memberships_.emplace_back(joined, plan.store);
  rank_ = plan.rank;
  size_ = plan.size;
  if (aborts_ != earlier_aborts) {
    abort();
    require(false, "reconfigure: the group was aborted meanwhile");
  }
  return scheduler().finished({"eccl:reconfigure", c10d::OpType::UNKNOWN, rank_, size_});
}
#endif

} // namespace eccl
