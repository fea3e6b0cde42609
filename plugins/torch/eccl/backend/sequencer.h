// Puts a process's calls in the order that they would have if futures' callbacks ran inline.
//
// It keeps one list, of the callbacks that have not returned and the batches that have not entered
// the library. New entries go to its end, but what a callback issues or attaches goes just before
// that callback. A batch is held while
// - it has collectives, and an earlier callback was attached by its thread or to its group;
// - an earlier batch that it must not overtake in the library's matching is held; or
// - an earlier batch has yet to write memory that it reads, or to use memory that it writes.
// What a callback does counts as done by the thread that attached it.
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

  // ---- Batches. No method may be called with a batch's mutex. ----

  bool is_empty() const {
    return is_empty_;
  }
  bool is_in_use(const Access &access, bool only_by_p2p);

  enum class Admission {
    run,       // nothing is in its way, and the order will not hear of it again
    start,     // the caller starts it
    defer,     // the caller calls `hold`, and a completer thread starts it later
    overtaken, // it is a callback's, and another thread has made a later collective in its group
    stale,     // it is a callback's, in a group that has replaced one of the callback's time
  };
  Admission enqueue(const BatchPointer &batch, bool may_run);
  void defer(const SequencedBatch &batch);
  // False if it is too late, because the batch is starting.
  bool claim_deferred(const SequencedBatch &batch);

  // These two call `change_state` so that no other thread sees one change without the other. Its
  // argument is the batches that must finish before this one does.
  void on_started(const BatchPointer &batch, c10::function_ref<void(const Batches &)> change_state);
  void on_finished(const SequencedBatch &batch, const std::exception_ptr &error,
                   c10::function_ref<void()> change_state);
  // For a batch whose device stream now orders it with later calls.
  void release_memory(const SequencedBatch &batch);

  // A callback that outlives a group must not find its successor: on ranks where it ran sooner, it
  // used the old group.
  void on_group_created(Communicator &group);
  void on_group_closed();

  // Waits until the calls that the program has so far owed to the group's peers are in the library.
  void wait_for_deferred_calls(Communicator &group,
                               Clock::time_point deadline = Clock::time_point::max());
  // Once they have finished, so have all of the group's collectives that are in the library.
  Batches last_collectives(const Communicator &group);

  // ---- Callbacks ----

  using RunCallback = void (*)(uint64_t number);

  // `groups` are those of the calls that its future waits for. Returns the callback's number.
  uint64_t attach(c10::ArrayRef<const Communicator *> groups, bool waits_for_p2p, RunCallback run);
  // A place that holds nothing, for a callback of the program's own future. It counts only if an
  // earlier callback completes that future. Returns 0 if there is no earlier one.
  uint64_t reserve(RunCallback run);
  // Its future is complete. One thread's callbacks run one by one, in the order of the list. False
  // if a reserved place does not count, and the caller is to run the callback.
  bool mark_ready(uint64_t number);
  // Whether the calling callback holds the batch of that number, and so would wait for ever.
  bool is_deferred_by_caller(uint64_t batch_number);
  static constexpr const char *later_collective_error =
      "ECCL: a future's callback cannot wait for a collective that was issued after the callback "
      "was attached, because that collective starts only once the callback has returned";

  // Tells what the calling callback, if any, is blocked on for as long as the object lives.
  class Blocked {
  public:
    // The library gives the first two a deadline. All but the first may need another callback.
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
    uint64_t outermost;      // the number of the outermost callback that it is in, or its own
    State state;             // active: a callback runs, or some thread has a batch in hand
    Clock::time_point since; // when a batch was held, or a callback's thread last made progress
    std::vector<uint64_t> dependents; // the held batches to reconsider when it goes

    BatchPointer batch;
    std::exception_ptr input_error;

    c10::SmallVector<const Communicator *, 1> groups;
    bool waits_for_p2p = false, has_outlived_group = false;
    RunCallback run = nullptr;
    std::optional<Blocked::Cause> blocked_on;

    void add_groups(c10::ArrayRef<const Communicator *> more);
    bool is_callback_before(const Communicator *group, uint64_t of_thread) const;
    bool blocks(const Entry &later) const;
  };

  struct Collective {
    BatchPointer batch;
    bool finishes_after_library; // it has results to store, or others to wait for
    // The message may be matched only after a later collective, so only a barrier waits for it.
    bool waits_for_p2p;
  };

  static thread_local std::optional<Position> current_callback_;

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
  std::unordered_map<uint64_t, Position> batches_, waiting_callbacks_; // by their numbers
  std::unordered_map<uint64_t, size_t> ready_callbacks_;               // how many each thread has
  std::list<Position> running_callbacks_;
  std::vector<uint64_t>
      waiting_for_memory_; // held batches that only running ones are in the way of
  uint64_t entries_ = 0;
  size_t listed_p2p_batches_ = 0; // spares each collective a search of a long list
  AccessIndex running_;
  BatchPointer unindexed_; // the latest, which often ends before any call looks for it
  // Each group's latest on each stream, but for those that the stream of collectives orders.
  std::vector<Collective> collectives_;
  std::atomic<bool> is_empty_ = true;
  bool is_check_scheduled_ = false;
};

} // namespace eccl
