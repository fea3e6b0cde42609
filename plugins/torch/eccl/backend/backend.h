// c10d's Backend interface: each method describes an operation and hands it to the scheduler.
#pragma once

#include "communicator.h"

#include <torch/csrc/distributed/c10d/Backend.hpp>

namespace eccl {

using BackendPointer = c10::intrusive_ptr<c10d::Backend>;

BackendPointer make_backend(const std::shared_ptr<Communicator> &communicator);

// Null for another kind of backend.
std::shared_ptr<Communicator> communicator_of(c10d::Backend &backend);

} // namespace eccl
