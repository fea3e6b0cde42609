// A sparse all-reduce, in two steps: the ranks exchange their shapes, and then their entries.
#pragma once

#include "collectives.h"

namespace eccl {

class SparseAllReduce {
public:
  // Adds the first step to `shapes`.
  SparseAllReduce(Operation &shapes, const Tensor &tensor, const ReduceOp &op);

  // Adds the second, once the first has finished.
  void add_entries(Operation &operation) const;

private:
  Tensor tensor_, coalesced_, shapes_;
  bool averages_;
};

} // namespace eccl
