// Implements the collectives, sends and receives of c10d::Backend, which torch.distributed calls on
// any thread, without the GIL. operators.cpp creates a backend for each process group.
//
// A call goes through these files:
// - collectives.h checks the tensors, and describes the call as an Operation.
// - scheduler.h puts the operation into a Batch, alone or coalesced with others.
// - sequencer.h decides whether the batch may start now or is deferred.
// - batch.h starts the batch, and finishes it.
// - issue.h makes the library's calls.
// - work.h reports the outcome to PyTorch.
//
// A blocking call that has nothing to wait for goes from the scheduler straight to issue.h.
#pragma once

#include "lifecycle.h"

namespace eccl {

BackendPointer make_backend(const std::shared_ptr<Communicator> &communicator, Role role,
                            const StorePointer &store);

// A blocking all-reduce that makes no Work. The backend must be ECCL's.
void sum_in_place(c10d::Backend &backend, const at::Tensor &tensor);

} // namespace eccl
