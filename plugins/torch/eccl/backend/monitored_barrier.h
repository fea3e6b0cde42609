// A barrier in which rank 0 finds out who is late. A failed one leaves the group usable.
#pragma once

#include "communicator.h"

namespace eccl {

void monitored_barrier(const std::shared_ptr<Communicator> &communicator, Milliseconds timeout,
                       bool wait_all_ranks);

} // namespace eccl
