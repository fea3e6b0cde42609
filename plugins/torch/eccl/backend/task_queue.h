// Runs the backend's background work, which must stay off the library's progress thread: starting
// deferred calls, storing results, completing futures and running their callbacks. Batch and the
// sequencer post the tasks.
//
// There is one queue in a process, with its own mutex. It adds a thread whenever all are blocked.
#pragma once

#include "handles.h"

#include <functional>

namespace eccl {

using Task = std::function<void()>;

// Tasks run one by one, in the order in which they become ready.
void post(Task task);
void post_after(Milliseconds delay, Task task);

// Where an event lies. The events of one stream complete in the order of their numbers.
using EventPosition = std::pair<const ecclStream *, uint64_t>;
// This does not count as waiting for the event, so it starts no timeout of a send or receive.
void post_when_complete(const Event &event, EventPosition position, Task task);
// For a thread that has waited for that event, and so need not wait for the library's notice. The
// task still runs on a thread of the queue, because a future's callback may block.
void expedite(EventPosition position);

// A task calls this before it may block, so that later tasks run beside it. Outside a task it does
// nothing.
void allow_concurrent_tasks();

// Gives the ready tasks until `deadline` to finish, and starts no task after that.
void stop_tasks(Clock::time_point deadline);

} // namespace eccl
