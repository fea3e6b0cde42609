// c10d's Backend interface: each method describes an operation and hands it to the scheduler.
#pragma once

#include "communicator.h"

#include <torch/csrc/distributed/c10d/Backend.hpp>

namespace eccl {

c10::intrusive_ptr<c10d::Backend> make_backend(int rank, int size,
                                               const std::shared_ptr<Communicator> &communicator);

} // namespace eccl
