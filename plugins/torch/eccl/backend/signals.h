// Runs Python's signal handlers, such as Ctrl-C's, while the main thread is blocked in a wait.
// Every blocking call of the backend goes through these functions. Their state is thread-local.
#pragma once

#include "handles.h"

#include <c10/util/FunctionRef.h>

namespace eccl {

// Makes a library call that may block. If a signal handler raises meanwhile, the library revokes
// each communicator that the call waits for, and the handler's exception is thrown from here.
// `when_idle` runs every few milliseconds while the call is blocked.
ecclResult_t interruptibly(c10::function_ref<ecclResult_t()> call,
                           c10::function_ref<void()> when_idle = nullptr);

// Waits outside the library: it repeats `wait_until` until that returns true, or returns false at
// `deadline`. A signal handler's exception is thrown from here.
bool wait_interruptibly(Clock::time_point deadline,
                        c10::function_ref<bool(Clock::time_point)> wait_until);

// This is the `idle` function in the configuration of every communicator.
int run_signal_handlers(void *unused);

} // namespace eccl
