// Winds down a process that ends without having destroyed its groups.
#pragma once

#include "communicator.h"

namespace eccl {

void register_for_exit(const std::shared_ptr<Communicator> &communicator);

// Gives the calls of all noted communicators, and then their futures, a moment to finish.
void prepare_for_exit();

// The same, for a process that will end by _exit, which skips the library's own
// exit handler. Without it the peers would take the process for dead.
void abort_before_exit();

// From then on nothing may be closed: waking a blocked thread while Python is finalising would
// abort the process.
bool is_exiting();

} // namespace eccl
