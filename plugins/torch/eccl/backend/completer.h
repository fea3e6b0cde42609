// The threads that complete futures, whose Python callbacks must stay off the library's thread.
#pragma once

#include "handles.h"

#include <functional>

namespace eccl {

// Runs `task` once `event` is complete. Tasks run one by one, in the order of their events, so that
// callbacks which start collectives do it in the same order on every rank. A running task is
// overtaken only by what it may be waiting for:
// - at once by a task that it asked for itself;
// - by the next in line once it has used no CPU for 100 ms, since it may be waiting for a later
//   future. A long sleep looks the same, and a task that polls a later future waits for ever.
void complete_after(const Event &event, std::function<void()> task);

// Lets the tasks that are due finish until `deadline`, and starts no more.
void stop_completing(Clock::time_point deadline);

} // namespace eccl
