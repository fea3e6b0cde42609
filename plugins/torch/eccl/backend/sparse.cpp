#include "sparse.h"

#include <ATen/ATen.h>
#include <c10/util/hash.h>

namespace eccl {
namespace {

enum ShapeColumn { entry_count, shape_digest, shape_columns };

// Gathers the rows of every rank's `own` into the result.
Tensor add_row_gather(Operation &operation, const Tensor &own, at::IntArrayRef counts) {
  std::vector<int64_t> sizes = own.sizes().vec();
  sizes[0] = c10::sum_integers(counts);
  Tensor all = at::empty(sizes, own.options());
  add_all_gather(operation, all.split_with_sizes(counts), own);
  return all;
}

} // namespace

SparseAllReduce::SparseAllReduce(Operation &shapes, const Tensor &tensor, const ReduceOp &op)
    : tensor_(tensor), averages_(op.op_ == ReduceOp::AVG) {
  shapes.require(averages_ || op.op_ == ReduceOp::SUM, "sparse tensors take only SUM and AVG");
  shapes.require(!averages_ || !c10::isIntegralType(tensor.scalar_type(), true),
                 "sparse tensors of ", tensor.scalar_type(), " have no AVG");
  coalesced_ = tensor.detach().coalesce();
  const auto digest =
      static_cast<int64_t>(c10::get_hash(tensor.sizes().vec(), tensor.sparse_dim()));
  shapes_ = at::empty({shapes.size, shape_columns}, at::kLong);
  add_all_gather(shapes, shapes_, at::tensor({coalesced_._nnz(), digest}, at::kLong));
}

void SparseAllReduce::add_entries(Operation &operation) const {
  const auto shapes = shapes_.accessor<int64_t, 2>();
  std::vector<int64_t> counts;
  for (int rank = 0; rank < operation.size; rank++) {
    operation.require(shapes[rank][shape_digest] == shapes[operation.rank][shape_digest], "rank ",
                      rank, "'s sparse tensor differs in shape from rank ", operation.rank, "'s, ",
                      tensor_.sizes());
    counts.push_back(shapes[rank][entry_count]);
  }
  const Tensor indices = add_row_gather(operation, coalesced_._indices().t(), counts);
  const Tensor values = add_row_gather(operation, coalesced_._values(), counts);
  operation.inputs = operation.results = {tensor_};
  operation.epilogues.emplace_back(
      [tensor = tensor_, indices, values, divisor = averages_ ? operation.size : 1] {
        const at::AutoDispatchBelowADInplaceOrView without_autograd;
        const Tensor sum = at::_sparse_coo_tensor_unsafe(indices.t().contiguous(), values,
                                                         tensor.sizes(), tensor.options())
                               .coalesce();
        overwrite(tensor, divisor > 1 ? sum / divisor : sum);
      });
}

} // namespace eccl
