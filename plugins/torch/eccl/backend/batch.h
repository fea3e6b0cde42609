// A batch is a set of operations that are issued to the library together and finish together. Most
// batches have one operation. The Scheduler creates batches, and Work waits for them.
//
// Any thread that waits for a batch or polls it can finish it. The task queue also finishes a batch
// that is watched, which it is if it has results to store or if something depends on it.
//
// A batch's state belongs to its mutex. A thread that also needs the sequencer's mutex takes the
// sequencer's first.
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
  // Returns a batch that has already succeeded.
  static std::shared_ptr<Batch> finished(std::shared_ptr<Communicator> communicator);
  // Submits an operation that has no Work. The batch finishes even if nobody waits for it.
  static std::shared_ptr<Batch> submit_detached(std::shared_ptr<Communicator> communicator,
                                                Operation operation);
  // Submits a short collective whose result `next` needs before it can start. If that is finished
  // here, as it always is for a blocking call, `next` is not deferred.
  static std::shared_ptr<Batch> submit_before(std::shared_ptr<Communicator> communicator,
                                              Operation operation, const Operation &next);

  // Returns false, and leaves `operation` as it is, if the batch has already been submitted.
  bool add(Operation &operation);
  // A batch starts on one stream, so all its tensors must use the same device and PyTorch stream.
  bool is_compatible(const Operation &operation);

  // Hands the batch to the sequencer, and starts it unless it is deferred. A second call does
  // nothing. It throws only if the batch is rejected at once; error() reports later failures.
  void submit();
  // Runs a blocking CPU batch to its end, on the calling thread if possible. No other thread may
  // know of the batch.
  void run();
  // Fails a batch that has not been submitted. Returns true if that drops a collective.
  bool cancel(const std::exception_ptr &error);

  // wait and when_finished submit the batch if necessary, since it could never finish otherwise.
  // wait returns false if the time runs out. With a timeout of 0 it only polls.
  bool wait(std::optional<Milliseconds> timeout);
  // Drives a running collective of CPU tensors on one host for about as long as waking the threads
  // that would otherwise finish it takes.
  void drive_briefly();
  // Runs `task` on the task queue once the batch has finished.
  void when_finished(Waiting waiting, Task task);
  // Likewise, but it neither submits the batch nor counts as waiting for it.
  void observe(Task task);

  // Makes the caller's current stream wait for the batch, so that the host need not. Returns false,
  // and does nothing, if the batch is not running, the device cannot hold a stream, or the host
  // still has results to store.
  bool hold_current_stream();

  // Makes sure that the batch finishes and frees its tensors, although nobody will wait for it.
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

  // Nothing that may need the GIL, such as freeing a tensor, is done under this mutex.
  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<State> state_ = State::collecting;
  std::vector<Operation> operations_;
  bool has_tensors_ = false;
  std::shared_ptr<DeviceStreams> device_streams_;
  Stream own_stream_;
  Event event_;
  EventPosition event_position_;
  std::exception_ptr error_;

  size_t predecessors_ = 0; // the number of unfinished batches that must finish first
  std::vector<std::shared_ptr<Batch>> successors_; // guarded by the sequencer's mutex
  std::vector<Task> completion_tasks_;
  std::optional<Waiting> wanted_watch_, armed_watch_;
  bool awaits_notification_ = false;
};

} // namespace eccl
