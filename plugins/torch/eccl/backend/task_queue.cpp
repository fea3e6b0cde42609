#include "task_queue.h"

#include "late_threads.h"
#include "per_process.h"

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <thread>

namespace eccl {
namespace {

// A short task that started just before the queue stopped should end before Python finalises.
constexpr Milliseconds last_task_period(100);

class TaskQueue;

// This is set while the thread runs a task that keeps later tasks from starting.
thread_local const TaskQueue *exclusively_running_in = nullptr;

class TaskQueue {
public:
  void start() {
    const std::lock_guard lock(mutex_);
    ensure_idle_thread();
  }

  void post(Task task) {
    std::unique_lock lock(mutex_);
    ready_.push_back(std::move(task));
    const bool may_start = !is_blocked_;
    lock.unlock();
    if (may_start)
      posted_.notify_one();
  }

  void post_at(Clock::time_point time, Task task) {
    const std::lock_guard lock(mutex_);
    timers_.emplace(time, std::move(task));
    posted_.notify_one();
  }

  void await(EventPosition position, Task task) {
    const std::lock_guard lock(mutex_);
    awaiting_.emplace(position, std::move(task));
  }

  Task withdraw(EventPosition position) {
    const std::lock_guard lock(mutex_);
    auto entry = awaiting_.extract(position);
    return entry ? std::move(entry.mapped()) : nullptr;
  }

  // Readies the task of that event, after those of the stream's earlier events.
  void on_event_complete(EventPosition position) {
    std::unique_lock lock(mutex_);
    const auto own = awaiting_.find(position);
    if (own == awaiting_.end())
      return;
    const auto first = awaiting_.lower_bound({position.first, 0});
    const auto end = std::next(own);
    for (auto entry = first; entry != end; ++entry)
      ready_.push_back(std::move(entry->second));
    awaiting_.erase(first, end);
    lock.unlock();
    posted_.notify_one();
  }

  void unblock() {
    const std::lock_guard lock(mutex_);
    exclusively_running_in = nullptr;
    is_blocked_ = false;
    if (!ready_.empty() || !timers_.empty())
      posted_.notify_one();
    ensure_idle_thread();
  }

  void stop(Clock::time_point deadline) {
    std::unique_lock lock(mutex_);
    finished_.wait_until(lock, deadline, [this] { return running_ == 0 && ready_.empty(); });
    is_stopped_ = true;
    finished_.wait_for(lock, last_task_period, [this] { return running_ == 0; });
  }

private:
  void ensure_idle_thread() {
    if (is_blocked_ || threads_ > running_)
      return;
    std::thread([this] { thread_main(); }).detach();
    threads_++;
  }

  Task take(std::unique_lock<std::mutex> &lock) {
    for (;;) {
      while (!timers_.empty() && timers_.begin()->first <= Clock::now())
        ready_.push_back(std::move(timers_.extract(timers_.begin()).mapped()));
      if (!ready_.empty() && !is_blocked_ && !is_stopped_)
        break;
      if (timers_.empty())
        posted_.wait(lock);
      else
        posted_.wait_until(lock, Clock::time_point(timers_.begin()->first));
    }
    Task task = std::move(ready_.front());
    ready_.pop_front();
    return task;
  }

  void run(Task task, std::unique_lock<std::mutex> &lock) {
    running_++;
    is_blocked_ = true;
    exclusively_running_in = this;
    lock.unlock();
    try {
      task();
    } catch (const std::exception &error) {
      TORCH_WARN("ECCL could not complete a call: ", error.what());
    }
    task = nullptr; // destroyed without the mutex, since freeing a tensor may take the GIL
    lock.lock();
    if (std::exchange(exclusively_running_in, nullptr) != nullptr)
      is_blocked_ = false;
    running_--;
    finished_.notify_all();
  }

  [[noreturn]] void thread_main() {
    pthread_setname_np(pthread_self(), "eccl-futures");
    may_outlive_python = true;
    std::unique_lock lock(mutex_);
    for (;;)
      run(take(lock), lock);
  }

  std::mutex mutex_;
  std::condition_variable posted_, finished_;
  std::deque<Task> ready_;
  std::map<EventPosition, Task> awaiting_;
  std::multimap<Clock::time_point, Task> timers_;
  size_t threads_ = 0, running_ = 0;
  bool is_blocked_ = false, is_stopped_ = false;
};

TaskQueue &started_queue() {
  auto &queue = per_process<TaskQueue>();
  queue.start();
  return queue;
}

} // namespace

void post(Task task) {
  started_queue().post(std::move(task));
}

void post_after(Milliseconds delay, Task task) {
  started_queue().post_at(Clock::now() + delay, std::move(task));
}

void post_when_complete(const Event &event, EventPosition position, Task task) {
  const auto on_library_thread = [](ecclResult_t /*result*/, void *argument) {
    const std::unique_ptr<EventPosition> due(static_cast<EventPosition *>(argument));
    per_process<TaskQueue>().on_event_complete(*due);
  };
  auto argument = std::make_unique<EventPosition>(position);
  started_queue().await(position, std::move(task));
  const auto error =
      library_error(ecclEventAddCallback(event.get(), on_library_thread, argument.get()));
  if (error)
    per_process<TaskQueue>().withdraw(position);
  raise_if(error);
  std::ignore = argument.release(); // the callback owns it now
}

void expedite(EventPosition position) {
  per_process<TaskQueue>().on_event_complete(position);
}

void allow_concurrent_tasks() {
  if (exclusively_running_in != nullptr && exclusively_running_in == &per_process<TaskQueue>())
    per_process<TaskQueue>().unblock();
}

void stop_tasks(Clock::time_point deadline) {
  per_process<TaskQueue>().stop(deadline);
}

} // namespace eccl
