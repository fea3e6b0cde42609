// Translates c10d's calls into the library's. Each add_ function checks the tensors of one c10d
// call, and adds the library call to an operation. The backend calls them on the thread that issues
// the call, and they keep no state.
#pragma once

#include "operation.h"

namespace eccl {

using Tensor = at::Tensor;
using Tensors = at::TensorList; // one tensor for each rank
using ReduceOp = c10d::ReduceOp;

// Issues an empty all-reduce instead of a collective or batch that this rank drops. Ranks that do
// make the collective then get a mismatch error, and are not matched with this rank's next call. If
// every rank has dropped the call, the placeholders match and the group stays usable.
ecclResult_t issue_placeholder(ecclComm_t comm, ecclStream_t stream);

void add_barrier(Operation &operation);
void add_broadcast(Operation &operation, const Tensor &tensor, int root);
void add_all_reduce(Operation &operation, const Tensor &tensor, const ReduceOp &op);
void add_reduce(Operation &operation, const Tensor &tensor, const ReduceOp &op, int root);

void add_all_gather(Operation &operation, const Tensor &output, const Tensor &input);
void add_all_gather(Operation &operation, Tensors outputs, const Tensor &input);
void add_reduce_scatter(Operation &operation, const Tensor &output, const Tensor &input,
                        const ReduceOp &op);
void add_reduce_scatter(Operation &operation, const Tensor &output, Tensors inputs,
                        const ReduceOp &op);

// Gather reads `output` or `outputs` only on the root, and scatter reads `inputs` only there.
void add_gather(Operation &operation, const Tensor &output, const Tensor &input, int root);
void add_gather(Operation &operation, Tensors outputs, const Tensor &input, int root);
void add_scatter(Operation &operation, const Tensor &output, Tensors inputs, int root);

// The splits count rows. An empty list means equal splits.
void add_all_to_all(Operation &operation, const Tensor &output, const Tensor &input,
                    at::IntArrayRef output_splits, at::IntArrayRef input_splits);
void add_all_to_all(Operation &operation, Tensors outputs, Tensors inputs);

void add_send(Operation &operation, const Tensor &tensor, int peer, int tag);
void add_receive(Operation &operation, const Tensor &tensor, std::optional<int> peer, int tag);

} // namespace eccl
