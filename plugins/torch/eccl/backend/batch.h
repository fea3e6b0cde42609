// Operations that enter the library together and finish together. Most batches hold just one.
#pragma once

#include "communicator.h"
#include "operation.h"

namespace eccl {

class Batch : public std::enable_shared_from_this<Batch> {
public:
  explicit Batch(std::shared_ptr<Communicator> communicator)
      : communicator_(std::move(communicator)) {}
  ~Batch();
  static std::shared_ptr<Batch> of(std::shared_ptr<Communicator> communicator,
                                   Operation &operation);

  // False, with `operation` untouched, if the batch has already started.
  bool add(Operation &operation);
  // A batch starts on one stream, so its tensors must be on one device and one of its queues.
  bool suits(const Operation &operation);

  // Starts the batch unless it has started. Throws only what the library rejects; other errors are
  // the batch's outcome.
  void start();
  // Runs a CPU batch that no other thread knows of to its end, on this thread if it can.
  void run();
  // Fails a batch that has not started. True if that drops a collective.
  bool cancel(const std::exception_ptr &error);

  // These two start the batch if need be, since it could never finish otherwise.
  // False if the time runs out. With no time at all, it only looks.
  bool wait(std::optional<Milliseconds> timeout);
  // Runs `task` on a completer thread once the batch has finished.
  void when_finished(std::function<void()> task);

  // Makes the caller's current stream wait in its stead. False, with nothing done, if the batch has
  // finished, the device cannot do that, or the host has yet to put the results in place.
  bool hold_current_queue();

  // Keeps a running batch and its tensors alive until it finishes.
  void detach();

  bool is_finished();
  std::exception_ptr error();

private:
  enum class State { collecting, running, finished };

  ecclResult_t start_once();
  ecclResult_t issue(ecclComm_t comm, ecclStream_t stream);
  ecclResult_t issue_with_own_timeout(ecclComm_t comm, ecclStream_t stream);
  ecclStream_t choose_stream(Communicator::Handle &handle);
  ecclResult_t record_end(ecclStream_t stream);
  void begin_own_timeout();
  void store_results();
  void finish(const std::exception_ptr &error);

  const std::shared_ptr<Communicator> communicator_;
  std::mutex mutex_;
  State state_ = State::collecting;
  std::vector<Operation> operations_;
  std::optional<Milliseconds> own_timeout_; // of its collectives
  std::shared_ptr<void> timeout_override_;  // on a stream, only its callbacks touch this
  bool has_tensors_ = false;
  std::optional<c10::Stream> queue_;
  std::shared_ptr<DeviceStreams> device_streams_;
  Stream own_stream_;
  Event event_;
  std::exception_ptr error_;
};

} // namespace eccl
