// Implements the backend's sparse all-reduce as two collectives: the ranks first gather their
// shapes, and then their entries. The table of pending inputs has its own mutex.
#pragma once

#include "batch.h"
#include "collectives.h"

namespace eccl {

// Submits the first collective, unless the arguments are rejected, and describes the second in
// `entries`. The second reads the result of the first, so the sequencer defers it, and its prologue
// adds the calls once the counts are known.
void add_sparse_all_reduce(Operation &entries, const Tensor &tensor, const ReduceOp &op,
                           const std::shared_ptr<Communicator> &communicator);

} // namespace eccl
