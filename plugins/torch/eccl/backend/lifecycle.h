// The part of c10d::Backend that concerns the group itself: its peers, timeout, error and end.
// backend.cpp adds the calls. The state is in the Communicator and the Scheduler, which each have a
// mutex. Only abort() may run beside reconfigure(), and it takes effect when the peers have joined.
#pragma once

#include "device_gloo.h"
#include "gloo_layout.h"
#include "reconfiguration.h"
#include "scheduler.h"

#include <list>

namespace eccl {

using BackendPointer = c10::intrusive_ptr<c10d::Backend>;
using StorePointer = c10::intrusive_ptr<c10d::Store>;

// How a backend behaves, whichever ranks it joins.
struct Role {
  bool replaces_gloo; // collectives on device tensors then go to Gloo
  bool is_reconfigurable;
};

// Set while this thread attaches the Flight Recorder, which asks each backend for its name once.
// A backend then learns that it is recorded, and answers "gloo", because the recorder's default
// dump and its analyser know only PyTorch's own names.
void set_attaching_recorder(bool is_attaching);

class Lifecycle : public c10d::Backend {
public:
  Lifecycle(const std::shared_ptr<Communicator> &communicator, Role role,
            const StorePointer &store);

  const std::shared_ptr<Communicator> &communicator() const {
    return membership_.load()->communicator;
  }

  const std::string getBackendName() const override;
  // TORCH_DISTRIBUTED_DEBUG=DETAIL compares the sequence numbers between ranks.
  void setSequenceNumberForGroup() override {}
  uint64_t getSequenceNumberForGroup() override {
    return membership_.load()->collectives;
  }
  c10d::ErrorType getError() override;
  void shutdown() override;
  void abort() override;
  bool supportsSplitting() const override {
    return true;
  }

  // Older versions of PyTorch lack these methods, so they cannot be marked "override".
  void setTimeout(Milliseconds timeout) {
    communicator()->set_timeout(timeout);
  }
  c10::intrusive_ptr<Options> getBackendOptions();
  BackendPointer split(const StorePointer &store, const std::vector<int> &ranks,
                       const c10::intrusive_ptr<Options> &options);
  bool supportsShrinking() const {
    return true;
  }
  BackendPointer shrink(const std::vector<int64_t> &excluded, int flags,
                        const c10::intrusive_ptr<Options> &options);

#ifdef C10D_BACKEND_HAS_RECONFIGURE
  bool supportsReconfigure() const override {
    return role_.is_reconfigurable;
  }
  c10d::ReconfigureHandle get_reconfigure_handle() const override;
  // After a failure the group has no peers, and can be reconfigured again.
  WorkPointer reconfigure(const c10d::ReconfigureOptions &options) override;
#endif

protected:
  virtual BackendPointer make_child(const std::shared_ptr<Communicator> &child,
                                    const StorePointer &store) const = 0;

  Role role() const {
    return role_;
  }
  Scheduler &scheduler() const {
    return membership_.load()->scheduler;
  }
  bool is_recorded() const {
    return is_recorded_;
  }
  void count_collective() {
    membership_.load()->collectives++;
  }

  bool is_for_gloo(at::TensorList tensors) const {
    return role_.replaces_gloo && !tensors.empty() && !tensors[0].is_cpu() &&
           membership_.load()->store;
  }
  c10d::Backend &gloo() const;
  c10d::Backend *gloo_if_created() const {
    return membership_.load()->gloo.if_created();
  }

private:
  // What a backend has for one set of peers.
  struct Membership {
    Membership(const std::shared_ptr<Communicator> &joined, StorePointer kept);

    const std::shared_ptr<Communicator> communicator;
    Scheduler scheduler;
    const StorePointer store; // null unless the role needs it, and on PyTorch 2.7
    DeviceGloo gloo;
    std::atomic<uint64_t> collectives = 0;
  };

  Milliseconds timeout_of(const c10::intrusive_ptr<Options> &options) const;

  const GlooLayout gloo_layout_; // must be the first member
  const Role role_;
  const c10::intrusive_ptr<Options> options_;
  std::list<Membership> memberships_; // abort() may still be using an earlier one
  std::atomic<Membership *> membership_;
  mutable std::atomic<bool> is_recorded_ = false;
  std::atomic<unsigned> aborts_ = 0;
#ifdef C10D_BACKEND_HAS_RECONFIGURE
  Reconfiguration reconfiguration_;
#endif
};

} // namespace eccl
