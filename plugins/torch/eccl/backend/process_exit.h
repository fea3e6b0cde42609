// Winds down a process that ends without having destroyed its groups.
#pragma once

#include "communicator.h"

namespace eccl {

void note_for_exit(const std::shared_ptr<Communicator> &communicator);

// Gives the calls of all noted communicators, and then their futures, a moment to finish.
void prepare_for_exit();

// From then on nothing may be closed: waking a blocked thread while Python is finalising would
// abort the process.
bool is_exiting();

} // namespace eccl
