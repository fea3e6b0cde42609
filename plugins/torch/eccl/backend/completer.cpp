#include "completer.h"

#include "per_process.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

namespace eccl {
namespace {

// A task that runs for longer than this counts as blocked.
constexpr Milliseconds patience(100);

thread_local bool is_completer_thread = false;

struct Task {
  std::function<void()> run;
  Stream stream;  // carries the library's callback, and must not be destroyed from there
  bool is_nested; // asked for by another task, which is likely to wait for it
};

class Completer {
public:
  void start() {
    const std::lock_guard lock(mutex_);
    keep_one_thread_spare();
  }

  void post(std::unique_ptr<Task> task) {
    {
      const std::lock_guard lock(mutex_);
      (task->is_nested ? nested_ : ordinary_).push_back(std::move(task));
    }
    posted_.notify_one();
  }

  void stop(Clock::time_point deadline) {
    std::unique_lock lock(mutex_);
    finished_.wait_until(lock, deadline,
                         [this] { return running_ == 0 && nested_.empty() && ordinary_.empty(); });
    is_stopped_ = true;
  }

private:
  void keep_one_thread_spare() {
    if (threads_ > running_)
      return;
    std::thread([this] { serve(); }).detach();
    threads_++;
  }

  std::unique_ptr<Task> take(std::unique_lock<std::mutex> &lock) {
    for (;;) {
      auto &queue = nested_.empty() ? ordinary_ : nested_;
      if (queue.empty() || is_stopped_) {
        posted_.wait(lock);
      } else if (running_ > 0 && nested_.empty() && Clock::now() < last_start_ + patience) {
        posted_.wait_until(lock, last_start_ + patience);
      } else {
        auto task = std::move(queue.front());
        queue.pop_front();
        if (!nested_.empty() || !ordinary_.empty())
          posted_.notify_one();
        return task;
      }
    }
  }

  [[noreturn]] void serve() {
    is_completer_thread = true;
    pthread_setname_np(pthread_self(), "eccl-futures");
    std::unique_lock lock(mutex_);
    for (;;) {
      auto task = take(lock);
      running_++;
      last_start_ = Clock::now();
      try {
        keep_one_thread_spare();
      } catch (const std::system_error &error) {
        TORCH_WARN("ECCL has no spare thread for futures, so a callback that waits for another "
                   "future may hang: ",
                   error.what());
      }
      lock.unlock();
      task->run();
      task.reset(); // freeing a tensor may take the GIL
      lock.lock();
      running_--;
      finished_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable posted_, finished_;
  std::deque<std::unique_ptr<Task>> nested_, ordinary_;
  Clock::time_point last_start_;
  int threads_ = 0, running_ = 0;
  bool is_stopped_ = false;
};

void post_task(ecclResult_t /*result*/, void *task) {
  per_process<Completer>().post(std::unique_ptr<Task>(static_cast<Task *>(task)));
}

} // namespace

void complete_after(const Event &event, std::function<void()> task) {
  per_process<Completer>().start();
  auto waiting = std::make_unique<Task>(Task{std::move(task), make_stream(), is_completer_thread});
  check(ecclStreamWaitEvent(waiting->stream.get(), event.get()));
  check(ecclStreamAddCallback(waiting->stream.get(), post_task, waiting.get()));
  std::ignore = waiting.release(); // post_task owns it now
}

void stop_completing(Clock::time_point deadline) {
  per_process<Completer>().stop(deadline);
}

} // namespace eccl
