// Operations that enter the library together and finish together. Most batches hold just one.
//
// Whoever waits for a batch or polls it drives it. A completer thread does so too if the batch is
// watched, which it is when it has results to store or something else depends on its end.
#pragma once

#include "operation.h"
#include "sequencer.h"
#include "task_queue.h"

namespace eccl {

class Batch final : public SequencedBatch, public std::enable_shared_from_this<Batch> {
public:
  explicit Batch(std::shared_ptr<Communicator> communicator);
  static std::shared_ptr<Batch> of(std::shared_ptr<Communicator> communicator,
                                   Operation &operation);
  // Submits an operation that has no Work. The batch finishes even if nobody waits for it.
  static std::shared_ptr<Batch> submit_detached(std::shared_ptr<Communicator> communicator,
                                                Operation operation);

  // False, with `operation` untouched, if the batch has already been submitted.
  bool add(Operation &operation);
  // A batch starts on one stream, so its tensors must be on one device and one of its queues.
  bool is_compatible(const Operation &operation);

  // Gives the batch its place in the order, unless it has one, and starts it unless it is held.
  // Throws only what is rejected at once; other errors are the batch's outcome.
  void submit();
  // Runs a CPU batch that no other thread knows of to its end, on this thread if it can.
  void run();
  // Fails a batch that has not been submitted. True if that drops a collective.
  bool cancel(const std::exception_ptr &error);

  // These two submit the batch if need be, since it could never finish otherwise.
  // False if the time runs out. With no time at all, it only looks.
  bool wait(std::optional<Milliseconds> timeout);
  // Runs `task` on a completer thread once the batch has finished.
  void when_finished(Waiting waiting, Task task);

  // Makes the caller's current stream wait in its stead. False, with nothing done, if the batch is
  // not running, the device cannot do that, or the host has yet to put results in place.
  bool hold_current_stream();

  // Lets a batch finish, and free its tensors, although nobody will wait for it.
  void detach();

  bool is_finished() const {
    return state_ == State::finished;
  }
  std::exception_ptr error() const {
    return is_finished() ? error_ : nullptr;
  }

  void watch(Waiting waiting) override;
  void start_deferred(const std::exception_ptr &input_error) override;
  void fail_deferred(const std::exception_ptr &error) override;

private:
  enum class State { collecting, deferred, running, storing, finished };

  bool stop_collecting();
  std::exception_ptr submit_once();
  std::exception_ptr apply_admission(Sequencer::Admission admission);
  void move_to_side_stream();
  std::exception_ptr start(std::exception_ptr error);
  std::exception_ptr copy_inputs();
  ecclResult_t issue(ecclComm_t comm, ecclStream_t stream);
  ecclResult_t issue_on_stream(Communicator::Handle &handle);
  void skip_calls(bool is_next_in_order);
  void begin_running(const Batches &predecessors);
  void on_predecessor_finished();

  void arm_watch();
  void post_completion_tasks();
  void on_event_complete();
  void run_completion_tasks();

  bool wait_until(Clock::time_point deadline, c10::function_ref<bool()> condition);
  bool wait_for_start(Clock::time_point deadline);
  bool poll();
  void on_library_done(const std::exception_ptr &error);
  std::exception_ptr store_results();
  void allow_resizing();
  void finish(const std::exception_ptr &error);

  const std::shared_ptr<Communicator> communicator_;
  Sequencer &sequencer_ = Sequencer::get();

  // Nothing that may need the GIL is done with the mutex, such as freeing a tensor.
  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<State> state_ = State::collecting;
  std::vector<Operation> operations_;
  bool has_tensors_ = false;
  std::shared_ptr<DeviceStreams> device_streams_;
  Stream own_stream_;
  Event event_;
  std::exception_ptr error_;

  size_t predecessors_ = 0;                        // unfinished batches that must finish first
  std::vector<std::shared_ptr<Batch>> successors_; // guarded by the order's mutex
  std::vector<Task> completion_tasks_;
  std::optional<Waiting> wanted_watch_, armed_watch_;
  bool awaits_notification_ = false;
};

} // namespace eccl
