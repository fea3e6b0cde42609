// Issues a process's calls in the order that they would have if the callbacks of futures ran
// inline, and makes calls on the same memory act in the order of issue. Batch reports each batch to
// the sequencer, and callbacks.py reports each callback.
//
// One list holds the callbacks that have not returned and the batches that have not been issued to
// the library. New entries go to its end, but whatever a callback issues or attaches goes just
// before that callback, and counts as the work of the thread that attached it. A batch is deferred
// while
// - it has collectives, and an earlier callback was attached by its thread, to a future of its
//   group, or by the thread that keeps its group (see group_users.h);
// - an earlier batch on the same channel (see BatchInfo) is deferred; or
// - an earlier batch has yet to write memory that it reads, or to use memory that it writes.
//
// There is one sequencer in a process. All its state belongs to `mutex_`.
#pragma once

#include "sequenced_batch.h"

#include <condition_variable>
#include <list>
#include <unordered_map>

namespace eccl {

class Sequencer {
  struct Entry;
  using Position = std::list<Entry>::iterator;

public:
  static Sequencer &get();

  // ---- Batches. The caller must not hold a batch's mutex. ----

  bool is_empty() const {
    return is_empty_;
  }
  bool is_in_use(const Access &access, bool only_by_p2p);

  enum class Admission {
    run,   // the caller runs the batch to its end, and does not report it again
    start, // the caller starts the batch
    defer, // the caller calls defer(), and the task queue starts the batch later
    // A callback issued the batch, but another thread has issued a later collective in its group.
    overtaken,
    // A callback issued the batch in a group that is newer than the callback, and another group
    // has been closed since the callback was attached.
    stale,
  };
  Admission enqueue(const BatchPointer &batch, bool may_run);
  void defer(const SequencedBatch &batch);
  // Takes a deferred batch so that the caller can fail it. Returns false if it is already starting.
  bool claim_deferred(const SequencedBatch &batch);

  // These two call `change_state` under the sequencer's mutex, so that other threads see the batch
  // and the sequencer change together. on_started passes it the batches that must finish first.
  void on_started(const BatchPointer &batch, c10::function_ref<void(const Batches &)> change_state);
  void on_finished(const SequencedBatch &batch, const std::exception_ptr &error,
                   c10::function_ref<void()> change_state);
  // Forgets the accesses of a batch that holds a device stream, since the stream now orders later
  // calls.
  void release_memory(const SequencedBatch &batch);

  // A callback that outlives a group must not use the group that replaces it: on ranks where the
  // callback ran sooner, it used the old group.
  void on_group_created(Communicator &group);
  void on_group_closed();

  // Waits until the group's deferred calls that must complete have been issued to the library.
  void wait_for_deferred_calls(Communicator &group,
                               Clock::time_point deadline = Clock::time_point::max());
  // Once the returned batches have finished, so have all the collectives that the group has issued.
  Batches last_collectives(const Communicator &group);

  // ---- Callbacks ----

  using RunCallback = void (*)(uint64_t number);

  // Adds a callback to the list, and returns its number. `groups` are the groups of the calls that
  // the callback's future waits for.
  uint64_t attach(c10::ArrayRef<const Communicator *> groups, bool waits_for_p2p, RunCallback run);
  // Reserves a position for a callback of a promise, a future that the program completes itself.
  // The position defers nothing, and is used only if an earlier callback completes the promise.
  // Returns 0 if this thread has no earlier callback.
  uint64_t reserve(RunCallback run);
  // Reports that the callback's future is complete. One thread's callbacks run one by one, in the
  // order of the list. Returns false if a reserved position is not used; the caller then runs the
  // callback itself.
  bool mark_ready(uint64_t number);
  // Returns whether the calling callback defers that batch, so that waiting for it would deadlock.
  bool is_deferred_by_caller(uint64_t batch_number);
  static constexpr const char *later_collective_error =
      "ECCL: a future's callback cannot wait for a collective that was issued after the callback "
      "was attached, because that collective starts only once the callback has returned";

  // While an instance lives, it records what the calling callback is blocked on. Outside a callback
  // it does nothing.
  class Blocked {
  public:
    // The library enforces a timeout on `collective` and `p2p`. Every cause but `collective` may
    // need a later callback to run.
    enum Cause { collective, p2p, deferred_call, future };
    explicit Blocked(Cause cause);
    Blocked(const Blocked &) = delete;
    ~Blocked();

  private:
    Entry *const callback_;
    std::optional<Cause> outer_;
  };

private:
  struct Entry {
    enum class State { reserved, waiting, ready, active };

    uint64_t number, thread;
    // The number of the outermost callback that contains this entry, or else the entry's own
    // number.
    uint64_t outermost;
    // A callback goes from reserved or waiting to ready, when its future completes, and is active
    // while it runs. A batch is ready while it is deferred, and active while a thread handles it.
    State state;
    // When the batch was deferred, or when a callback of the same thread last made progress.
    Clock::time_point since;
    std::vector<uint64_t> dependents; // the deferred batches that this entry blocks

    BatchPointer batch;
    std::exception_ptr input_error;

    c10::SmallVector<const Communicator *, 1> groups;
    bool waits_for_p2p = false, has_outlived_group = false;
    RunCallback run = nullptr;
    std::optional<Blocked::Cause> blocked_on;

    void add_groups(c10::ArrayRef<const Communicator *> more);
    bool is_callback_before(const Communicator *group, uint64_t of_thread) const;
    bool blocks(const Entry &later) const;
    void record_in_group() const; // for a batch whose collectives start
  };

  struct Collective {
    BatchPointer batch;
    bool finishes_after_library; // it has results to store, or predecessors to wait for
    // The collective waits for a send or receive, which a peer may match only after a later
    // collective. So only a barrier waits for this collective.
    bool waits_for_p2p;
  };

  static thread_local std::optional<Position> current_callback_;
  static uint64_t current_thread(); // in a callback, the thread that attached it

  Position insert(Entry::State state);
  Position insert_callback(Entry::State state, RunCallback run);
  Position find(uint64_t batch_number);
  std::vector<uint64_t> erase(Position position);
  Entry *find_blocker(Position position);
  bool must_wait_for_memory(const BatchInfo &info);
  bool reads_pending_receive(const BatchInfo &info);
  void try_start(c10::ArrayRef<uint64_t> batch_numbers);
  Batches predecessors(const BatchInfo &info);
  const AccessIndex &running();
  void erase_accesses(const SequencedBatch &batch);
  void update_is_empty();
  void record_collective(const BatchPointer &batch, const Batches &earlier);
  void start_next_callback(uint64_t thread);
  void run_callback(Position callback);
  void record_progress(uint64_t thread);
  std::exception_ptr stall_error(Position deferred);
  void schedule_timeout_check();
  void check_timeouts();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Entry> list_;
  std::unordered_map<uint64_t, Position> batches_, waiting_callbacks_; // keyed by number
  std::unordered_map<uint64_t, size_t> ready_callbacks_;               // a count for each thread
  std::list<Position> running_callbacks_;
  // The deferred batches that are blocked only by the accesses of running batches.
  std::vector<uint64_t> waiting_for_memory_;
  uint64_t entries_ = 0;
  size_t listed_p2p_batches_ = 0; // if it is 0, a collective need not search the list
  AccessIndex running_;
  // The most recently started batch. It often finishes before any call needs it in `running_`.
  BatchPointer unindexed_;
  // For each group, the latest running collective on each stream. Collectives that the group's own
  // stream already orders are left out.
  std::vector<Collective> collectives_;
  std::atomic<bool> is_empty_ = true;
  bool is_check_scheduled_ = false;
};

} // namespace eccl
