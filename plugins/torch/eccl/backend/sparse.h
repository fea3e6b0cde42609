// A sparse all-reduce, in two collectives: the ranks exchange their shapes, and then their entries.
#pragma once

#include "batch.h"
#include "collectives.h"

namespace eccl {

// Describes both. The second reads the result of the first, so the order holds it until then, and
// only then does it make its calls. `submit` gets the first, unless the arguments are rejected.
void add_sparse_all_reduce(Operation &entries, const Tensor &tensor, const ReduceOp &op,
                           const std::shared_ptr<Communicator> &communicator);

} // namespace eccl
