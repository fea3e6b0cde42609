#pragma once

#include <pthread.h>

namespace eccl {

// The process's one T. A forked child gets a new one, because it has none of the threads that used
// the old. It is never destroyed, because those threads outlive static destructors.
template <class T> T &per_process() {
  static T *instance = [] {
    pthread_atfork(nullptr, nullptr, [] { instance = new T; });
    return new T;
  }();
  return *instance;
}

} // namespace eccl
