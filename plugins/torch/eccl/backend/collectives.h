// Each function checks one c10d call's tensors, and adds the library call to an operation.
#pragma once

#include "operation.h"

namespace eccl {

using Tensor = at::Tensor;
using Tensors = at::TensorList; // one for each rank
using ReduceOp = c10d::ReduceOp;

// Stands in the order of collectives for a call or a batch that this rank will not make, so that
// ranks which do make it get a mismatch instead of this rank's next call. The stand-in is a valid
// empty all-reduce: if every rank dropped the same, theirs match and the group stays usable.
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

// Only the root's `output`, `outputs` or `inputs` is looked at.
void add_gather(Operation &operation, const Tensor &output, const Tensor &input, int root);
void add_gather(Operation &operation, Tensors outputs, const Tensor &input, int root);
void add_scatter(Operation &operation, const Tensor &output, Tensors inputs, int root);

// The splits count rows. None means equal shares.
void add_all_to_all(Operation &operation, const Tensor &output, const Tensor &input,
                    at::IntArrayRef output_splits, at::IntArrayRef input_splits);
void add_all_to_all(Operation &operation, Tensors outputs, Tensors inputs);

void add_send(Operation &operation, const Tensor &tensor, int peer, int tag);
void add_receive(Operation &operation, const Tensor &tensor, std::optional<int> peer, int tag);

} // namespace eccl
