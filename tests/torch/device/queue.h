// The toy device's streams. Each runs its tasks in order, late, on a thread of its own.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <thread>

namespace toy {

using Mark = std::shared_future<void>;

// Never destroyed: its thread runs until the process ends.
class Queue {
public:
  Queue() {
    std::thread([this] { serve(); }).detach();
  }

  void push(std::function<void()> task) {
    const std::lock_guard lock(mutex_);
    tasks_.push_back(std::move(task));
    pushed_.notify_one();
  }

  Mark mark() {
    auto reached = std::make_shared<std::promise<void>>();
    push([reached] { reached->set_value(); });
    return reached->get_future();
  }

  void wait_for(const Mark &mark) {
    push([mark] { mark.wait(); });
  }

private:
  [[noreturn]] void serve() {
    for (;;) {
      std::unique_lock lock(mutex_);
      pushed_.wait(lock, [this] { return !tasks_.empty(); });
      const auto task = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      std::this_thread::sleep_for(std::chrono::microseconds(100));
      task();
    }
  }

  std::mutex mutex_;
  std::condition_variable pushed_;
  std::deque<std::function<void()>> tasks_;
};

} // namespace toy
