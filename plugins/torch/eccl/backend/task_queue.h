// The backend's threads, for work that nobody is waiting to do and that must stay off the library's
// thread: starting held calls, storing results, completing futures and running their callbacks.
#pragma once

#include "handles.h"

#include <functional>

namespace eccl {

using Task = std::function<void()>;

// Tasks run one by one, in the order in which they become due.
void post(Task task);
void post_after(Milliseconds delay, Task task);
// This does not count as waiting for the event, so it starts no message's deadline.
void post_when_complete(const Event &event, Task task);

// Lets later tasks run beside the calling one, which may block. Other threads' calls do nothing.
void allow_concurrent_tasks();

// Lets the tasks that are due finish until `deadline`, and starts no more.
void stop_tasks(Clock::time_point deadline);

} // namespace eccl
