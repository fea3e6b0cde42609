#include "completer.h"

#include "per_process.h"

#include <condition_variable>
#include <ctime>
#include <deque>
#include <list>
#include <mutex>
#include <thread>

namespace eccl {
namespace {

// PyTorch's Future::wait cannot be observed, so a task that uses no CPU at all for this long counts
// as blocked in it. Waits in the library and for the GIL wake more often, and so do not count.
constexpr Milliseconds patience(100);

using TaskNumber = uint64_t; // from 1, in the order of starting

thread_local TaskNumber current_task = 0;

struct Task {
  std::function<void()> run;
  Stream stream;    // carries the library's callback, and must not be destroyed from there
  TaskNumber asker; // the task that asked for this one, and is likely to wait for it
};

struct RunningTask {
  TaskNumber number;
  clockid_t cpu_clock;
};

std::chrono::nanoseconds cpu_time(const RunningTask &task) {
  timespec time{};
  clock_gettime(task.cpu_clock, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

class Completer {
public:
  void start() {
    const std::lock_guard lock(mutex_);
    keep_one_thread_spare();
  }

  void post(std::unique_ptr<Task> task) {
    {
      const std::lock_guard lock(mutex_);
      due_.push_back(std::move(task));
    }
    posted_.notify_one();
  }

  void stop(Clock::time_point deadline) {
    std::unique_lock lock(mutex_);
    finished_.wait_until(lock, deadline, [this] { return running_.empty() && due_.empty(); });
    is_stopped_ = true;
  }

private:
  using Tasks = std::deque<std::unique_ptr<Task>>;

  void keep_one_thread_spare() {
    if (threads_ > running_.size())
      return;
    std::thread([this] { serve(); }).detach();
    threads_++;
  }

  bool are_all_blocked() {
    std::chrono::nanoseconds used(0);
    for (const RunningTask &task : running_)
      used += cpu_time(task);
    if (std::exchange(cpu_used_, used) != used)
      last_activity_ = Clock::now();
    return Clock::now() >= last_activity_ + patience;
  }

  // The end, if none may start yet.
  Tasks::iterator choose() {
    if (running_.empty())
      return due_.begin();
    const auto asked = std::find_if(due_.begin(), due_.end(), [this](const auto &task) {
      return task->asker == running_.back().number;
    });
    return asked == due_.end() && are_all_blocked() ? due_.begin() : asked;
  }

  std::unique_ptr<Task> take(std::unique_lock<std::mutex> &lock) {
    for (;;) {
      if (due_.empty() || is_stopped_) {
        posted_.wait(lock);
      } else if (const auto chosen = choose(); chosen == due_.end()) {
        posted_.wait_until(lock, last_activity_ + patience);
      } else {
        auto task = std::move(*chosen);
        due_.erase(chosen);
        if (!due_.empty())
          posted_.notify_one();
        return task;
      }
    }
  }

  [[noreturn]] void serve() {
    clockid_t cpu_clock{};
    pthread_getcpuclockid(pthread_self(), &cpu_clock);
    pthread_setname_np(pthread_self(), "eccl-futures");
    std::unique_lock lock(mutex_);
    for (;;) {
      auto task = take(lock);
      current_task = ++started_;
      const auto place = running_.insert(running_.end(), {current_task, cpu_clock});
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
      running_.erase(place);
      finished_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable posted_, finished_;
  Tasks due_;
  std::list<RunningTask> running_;
  TaskNumber started_ = 0;
  std::chrono::nanoseconds cpu_used_{}; // by the running tasks, when last looked at
  Clock::time_point last_activity_;
  size_t threads_ = 0;
  bool is_stopped_ = false;
};

void post_task(ecclResult_t /*result*/, void *task) {
  per_process<Completer>().post(std::unique_ptr<Task>(static_cast<Task *>(task)));
}

} // namespace

void complete_after(const Event &event, std::function<void()> task) {
  per_process<Completer>().start();
  auto waiting = std::make_unique<Task>(Task{std::move(task), make_stream(), current_task});
  check(ecclStreamWaitEvent(waiting->stream.get(), event.get()));
  check(ecclStreamAddCallback(waiting->stream.get(), post_task, waiting.get()));
  std::ignore = waiting.release(); // post_task owns it now
}

void stop_completing(Clock::time_point deadline) {
  per_process<Completer>().stop(deadline);
}

} // namespace eccl
