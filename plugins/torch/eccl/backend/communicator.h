// Owns the library communicator of one process group, from its creation to its closing. The backend
// creates and closes it, and batches issue their calls on it.
//
// Any thread may close a communicator while other threads use it. The state belongs to `mutex_`,
// except for the public fields, which belong to the sequencer.
#pragma once

#include "device_streams.h"
#include "group_users.h"

#include <c10/util/FunctionRef.h>

#include <atomic>
#include <mutex>
#include <string>
#include <vector>

namespace eccl {

// Returns the rank of `member` in its pair with `other`. Both arguments are ranks of the group.
inline int rank_in_pair(int member, int other) {
  return member > other ? 1 : 0;
}

// Operators pass an id as a list of its bytes.
ecclUniqueId to_unique_id(c10::ArrayRef<int64_t> bytes);

class Communicator {
public:
  // A handle stays valid while a thread owns it, even if the communicator is closed meanwhile.
  struct Handle {
    ~Handle();
    ecclComm_t comm = nullptr;
    CountedStream collectives;
    std::shared_ptr<DeviceStreams> devices = std::make_shared<DeviceStreams>();
    std::vector<uint64_t> unread_layouts; // receives the announcements that this rank ignores
    std::atomic<bool> needs_abort = false;
    std::atomic<int> blocking_calls = 0; // running sends and collectives, which have no event
  };

  // A split inherits all but `quantize_bits`, and a shrink all.
  struct Settings {
    std::string name;
    std::string interfaces; // empty for those of ECCL_SOCKET_IFNAME
    bool deterministic;
    int quantize_bits;
  };

  static std::shared_ptr<Communicator> join(const ecclUniqueId &id, int rank, int size,
                                            Milliseconds timeout, const Settings &settings);
  // Returns a communicator that is closed from the start, for a group that awaits its peers.
  static std::shared_ptr<Communicator> unconnected(int rank, int size, Milliseconds timeout,
                                                   Settings settings);
  // Returns a communicator of `members`, in the order listed. Other ranks get null at once.
  std::shared_ptr<Communicator> split(const std::vector<int> &members, Milliseconds timeout);
  // Only the remaining ranks call this. `flags` are ecclCommShrink's, which include PyTorch's.
  std::shared_ptr<Communicator> shrink(const std::vector<int> &excluded, int flags,
                                       Milliseconds timeout);

  static constexpr const char *closed_error =
      "this ECCL process group has been destroyed or aborted, or has yet to be reconfigured";
  // handle() throws once the communicator is closed.
  std::shared_ptr<Handle> handle();
  std::shared_ptr<Handle> handle_if_open();

  int rank() const {
    return rank_;
  }
  int size() const {
    return size_;
  }
  const Settings &settings() const {
    return settings_;
  }
  bool is_on_one_host() const {
    return hosts_ == 1;
  }
  std::vector<int> failed_ranks();

  // Finds the pair communicator (see ecclCommPair) on which the calls with `peer` run.
  ecclResult_t find_pair(const Handle &handle, int peer, ecclComm_t *pair);

  Milliseconds timeout();
  void set_timeout(Milliseconds timeout);

  // Records calls that are not on the stream of collectives. Closing waits for them if
  // `must_complete` is set, and cancels them otherwise.
  void track(const Event &event, bool must_complete);

  // Counts the threads that own the handle, and are blocked inside the library in a receive.
  // Closing cancels those receives too.
  void count_blocked_receives(int change);

  // Waits for the calls that must complete. Each call's own Work reports its error.
  void drain(Handle &handle, Clock::time_point deadline);
  void close();
  // After a shrink with ECCL_SHRINK_ABORT, closing waits for nothing.
  bool is_aborted_by_shrink() const {
    return is_aborted_by_shrink_;
  }
  // Fails the calls of all ranks, and closes the communicator. It also interrupts a close() that is
  // waiting for those calls.
  void abort();
  // Closes without waiting. Unless it has calls, the peers can still finish theirs.
  void abandon();

  // The sequencer's entry numbers (Entry::outermost) at the group's creation and at its latest
  // collective. They belong to the sequencer's mutex.
  uint64_t created_at = 0, last_collective_at = 0;
  GroupUsers users;

private:
  struct Tracked {
    std::weak_ptr<ecclEvent> event;
    bool must_complete;
  };

  using Create = c10::function_ref<ecclResult_t(ecclComm_t *, const ecclConfig_t *)>;

  static std::shared_ptr<Communicator> make(Milliseconds timeout, const Settings &settings,
                                            Create create);
  bool has_required_calls(const Handle &handle);
  void finalize(const std::shared_ptr<Handle> &handle);

  int rank_ = 0, size_ = 0, hosts_ = 0;
  Settings settings_{};
  std::mutex mutex_;
  std::shared_ptr<Handle> handle_;
  // The same handle, which abort() can reach for as long as a call or close() still owns it.
  std::weak_ptr<Handle> abortable_;
  Milliseconds timeout_{};
  std::atomic<bool> is_aborted_by_shrink_ = false;
  std::vector<Tracked> tracked_;
  int blocked_receives_ = 0;
  std::vector<ecclComm_t> pairs_; // for each peer; null until it is first needed
};

} // namespace eccl
