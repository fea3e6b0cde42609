// Receives blocking.py's hint that a send or receive is a blocking one, which c10d does not say.
// The only state here is thread-local.
#pragma once

#include "scheduler.h"

namespace eccl {

// Returns how the caller will wait for its send or receive of that tensor. A hint serves only once.
Scheduler::Wait take_blocking_hint(const at::Tensor &tensor);

} // namespace eccl
