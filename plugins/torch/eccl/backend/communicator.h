// A process group's communicator, which any thread may close while others use it.
#pragma once

#include "device_streams.h"

#include <c10/util/FunctionRef.h>

#include <atomic>
#include <mutex>
#include <string>
#include <vector>

namespace eccl {

class Communicator {
public:
  // Valid while it is held, even if the communicator is closed meanwhile.
  struct Handle {
    ~Handle();
    ecclComm_t comm = nullptr;
    Stream collectives = make_stream();
    std::shared_ptr<DeviceStreams> devices = std::make_shared<DeviceStreams>();
    std::atomic<bool> needs_abort = false;
  };

  static std::shared_ptr<Communicator> join(const ecclUniqueId &id, int rank, int size,
                                            const std::string &name, Milliseconds timeout);
  // The communicator of `members`, in their order. Other ranks get null at once.
  std::shared_ptr<Communicator> split(const std::vector<int> &members, Milliseconds timeout);
  // Only the ranks that stay call it. `flags` are ecclCommShrink's, which include PyTorch's.
  std::shared_ptr<Communicator> shrink(const std::vector<int> &excluded, int flags,
                                       Milliseconds timeout);

  static constexpr const char *closed_error =
      "this ECCL process group has been destroyed or aborted";
  // Throws once the communicator is closed.
  std::shared_ptr<Handle> handle();
  std::shared_ptr<Handle> handle_if_open();

  int rank() const {
    return rank_;
  }
  int size() const {
    return size_;
  }
  std::vector<int> failed_ranks();

  Milliseconds timeout();
  void set_timeout(Milliseconds timeout);

  // Notes calls that are not on the stream of collectives. Closing waits for those that `is_owed`
  // to a peer, and cancels the others.
  void track(const Event &event, bool must_complete);

  // Waits for the calls that are owed. Errors belong to the calls' own Work objects.
  void drain(Handle &handle, Clock::time_point deadline);
  void close();
  // After a shrink that aborts, closing waits for nothing.
  bool is_aborted_by_shrink() const {
    return is_aborted_by_shrink_;
  }
  // Fails the calls of all ranks, then closes. Cuts short a close that is waiting for them.
  void abort();

  // Belongs to the Order: the places in the program of the group's making and latest collective.
  uint64_t created_at = 0, last_collective_at = 0;

private:
  struct Tracked {
    std::weak_ptr<ecclEvent> event;
    bool must_complete;
  };

  using Create = c10::function_ref<ecclResult_t(ecclComm_t *, const ecclConfig_t *)>;

  static std::shared_ptr<Communicator> make(std::string name, Milliseconds timeout, Create create);
  bool has_required_calls(const Handle &handle);
  void finalize(const std::shared_ptr<Handle> &handle);

  std::string name_;
  int rank_ = 0, size_ = 0;
  std::mutex mutex_;
  std::shared_ptr<Handle> handle_;
  std::weak_ptr<Handle> abortable_; // the same, for as long as a call or a close still holds it
  Milliseconds timeout_{};
  std::atomic<bool> is_aborted_by_shrink_ = false;
  std::vector<Tracked> tracked_;
};

} // namespace eccl
