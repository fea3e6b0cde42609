// Implements c10d::Backend, which torch.distributed calls on any thread, without the GIL.
// operators.cpp creates a backend for each process group. A backend's state is in its Communicator
// and its Scheduler, which each have a mutex.
//
// A call goes through these files:
// - collectives.h checks the tensors, and describes the call as an Operation.
// - scheduler.h puts the operation into a Batch, alone or coalesced with others.
// - sequencer.h decides whether the batch may start now or is deferred.
// - batch.h issues the batch to the library, and finishes it.
// - work.h reports the outcome to PyTorch.
#pragma once

#include "communicator.h"

#include <torch/csrc/distributed/c10d/Backend.hpp>

namespace eccl {

using BackendPointer = c10::intrusive_ptr<c10d::Backend>;

BackendPointer make_backend(const std::shared_ptr<Communicator> &communicator);

// Returns null if the backend is not ECCL's.
std::shared_ptr<Communicator> communicator_of(c10d::Backend &backend);

} // namespace eccl
