// Implements dist.monitored_barrier, in which rank 0 names the ranks that are late. The group stays
// usable after a failure. The backend calls it, and all state belongs to the calling thread.
#pragma once

#include "communicator.h"

namespace eccl {

void monitored_barrier(const std::shared_ptr<Communicator> &communicator, Milliseconds timeout,
                       bool wait_all_ranks);

} // namespace eccl
