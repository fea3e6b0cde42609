#include "late_threads.h"

#include <cxxabi.h>
#include <exception>
#include <unistd.h>

namespace eccl {
namespace {

thread_local bool is_finalising_thread = false;

[[noreturn]] void sleep_forever() {
  for (;;)
    pause();
}

} // namespace

void suspend_late_threads() {
  is_finalising_thread = true;
  static const std::terminate_handler previous = std::get_terminate();
  std::set_terminate([] {
    // pthread_exit leaves no current exception, unlike an error that nothing has caught.
    if (may_outlive_python && !is_finalising_thread && !std::current_exception())
      sleep_forever();
    previous();
  });
}

// callbacks.py runs the program's callbacks through this function, so that the unwinding stops
// before it reaches PyTorch. `call` is PyObject_CallOneArg, and the other pointers are its objects.
extern "C" __attribute__((visibility("default"))) void *
eccl_torch_call(void *(*call)(void *, void *), void *callback, void *future) {
  try {
    return call(callback, future);
  } catch (const abi::__forced_unwind &) {
    sleep_forever();
  }
}

} // namespace eccl
