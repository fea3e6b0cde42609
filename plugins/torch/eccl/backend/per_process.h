// Provides the backend's singletons, such as the sequencer and the task queue. Any thread may call
// it; each singleton has its own lock.
#pragma once

#include <pthread.h>

namespace eccl {

// Returns the process's instance of T. A forked child gets a new instance, because it has none of
// the threads that used the old one. No instance is destroyed, because those threads outlive static
// destructors.
template <class T> T &per_process() {
  static T *instance = [] {
    pthread_atfork(nullptr, nullptr, [] { instance = new T; });
    return new T;
  }();
  return *instance;
}

} // namespace eccl
