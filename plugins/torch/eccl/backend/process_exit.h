// Shuts down a process that exits without having destroyed its groups. The backend registers each
// communicator, and Python calls the rest at exit. The registry has its own mutex.
#pragma once

#include "communicator.h"

namespace eccl {

void register_for_exit(const std::shared_ptr<Communicator> &communicator);

// Gives the pending calls of all registered communicators, and then their futures, a short time to
// finish.
void prepare_for_exit();

// Calls prepare_for_exit and then aborts the communicators. It is for a process that will call
// _exit, which skips the library's exit handler, so that the peers would report the process as
// dead.
void abort_before_exit();

// True once prepare_for_exit has begun. No group may be closed from then on, because closing waits
// for calls and callbacks whose threads Python no longer runs.
bool is_exiting();

} // namespace eccl
