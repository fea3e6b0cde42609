#include "sparse.h"

#include "copy.h"
#include "per_process.h"

#include <ATen/ATen.h>
#include <c10/core/StreamGuard.h>
#include <c10/util/hash.h>

#include <unordered_map>

namespace eccl {
namespace {

enum ShapeColumn { entry_count, shape_digest, shape_columns };

// Adds an all-gather of the rows of every rank's `own`, and returns the tensor that receives them.
Tensor add_row_gather(Operation &operation, const Tensor &own, at::IntArrayRef counts) {
  std::vector<int64_t> sizes = own.sizes().vec();
  sizes[0] = c10::sum_integers(counts);
  Tensor all = at::empty(sizes, own.options());
  add_all_gather(operation, all.split_with_sizes(counts), own);
  return all;
}

// A result replaces a sparse tensor's indices and values instead of writing into them. So each
// pending call keeps an alias of its input, and passes its result on to later calls with that
// input.
struct PendingInput {
  Tensor alias;
  int64_t version; // an in-place operation increments it, but `tensor.data = ...` does not
};

struct PendingInputs {
  // The mutex also keeps a tensor from being aliased while a result is stored in it.
  std::mutex mutex;
  std::unordered_multimap<const c10::TensorImpl *, std::shared_ptr<PendingInput>> by_tensor;
};

int64_t version_of(const Tensor &tensor) {
  return tensor.is_inference() ? 0 : tensor._version();
}

bool share_values(const Tensor &a, const Tensor &b) {
  return a._values().is_alias_of(b._values());
}

class SparseAllReduce {
public:
  SparseAllReduce(Operation &operation, Tensor tensor, int divisor)
      : tensor_(std::move(tensor)), shapes_(at::empty({operation.size, shape_columns}, at::kLong)),
        divisor_(divisor) {
    const std::lock_guard lock(pending_.mutex);
    input_ = std::make_shared<PendingInput>(PendingInput{tensor_.detach(), version_of(tensor_)});
    operation.check_tensor(input_->alias._values());
    torch_stream_ = operation.torch_stream;
    pending_.by_tensor.emplace(tensor_.unsafeGetTensorImpl(), input_);
  }

  ~SparseAllReduce() {
    const std::lock_guard lock(pending_.mutex);
    auto entry = pending_.by_tensor.equal_range(tensor_.unsafeGetTensorImpl()).first;
    while (entry->second != input_)
      ++entry;
    pending_.by_tensor.erase(entry);
  }

  const Tensor &shapes() const {
    return shapes_;
  }

  void read_input(int rank) {
    const c10::OptionalStreamGuard guard(torch_stream_);
    // A callback that comes before this call may have changed the tensor.
    if (version_of(tensor_) != input_->version)
      input_->alias = tensor_.detach();
    coalesced_ = input_->alias.coalesce();
    if (torch_stream_)
      torch_stream_->synchronize();
    auto own = shapes_.accessor<int64_t, 2>()[rank];
    own[entry_count] = coalesced_._nnz();
    own[shape_digest] =
        static_cast<int64_t>(c10::get_hash(coalesced_.sizes().vec(), coalesced_.sparse_dim()));
  }

  void add_entries(Operation &operation) {
    const auto shapes = shapes_.accessor<int64_t, 2>();
    std::vector<int64_t> counts;
    for (int rank = 0; rank < operation.size; rank++) {
      operation.require(shapes[rank][shape_digest] == shapes[operation.rank][shape_digest], "rank ",
                        rank, "'s sparse tensor differs in shape from rank ", operation.rank,
                        "'s, ", coalesced_.sizes());
      counts.push_back(shapes[rank][entry_count]);
    }
    indices_ = add_row_gather(operation, coalesced_._indices().t(), counts);
    values_ = add_row_gather(operation, coalesced_._values(), counts);
  }

  void store_result() const {
    const at::AutoDispatchBelowADInplaceOrView without_autograd;
    const Tensor sum = at::_sparse_coo_tensor_unsafe(indices_.t().contiguous(), values_,
                                                     coalesced_.sizes(), coalesced_.options())
                           .coalesce();
    Tensor result = divisor_ > 1 ? sum / divisor_ : sum;
    const Tensor read = input_->alias;
    const std::lock_guard lock(pending_.mutex);
    if (share_values(tensor_, read)) {
      overwrite(tensor_, result);
      result = tensor_.detach();
    }
    const auto [first, last] = pending_.by_tensor.equal_range(tensor_.unsafeGetTensorImpl());
    for (auto other = first; other != last; ++other)
      if (share_values(other->second->alias, read))
        other->second->alias = result;
  }

private:
  const Tensor tensor_;
  PendingInputs &pending_ = per_process<PendingInputs>();
  std::shared_ptr<PendingInput> input_;
  std::optional<c10::Stream> torch_stream_;
  const Tensor shapes_;
  const int divisor_;
  Tensor coalesced_, indices_, values_;
};

} // namespace

void add_sparse_all_reduce(Operation &entries, const Tensor &tensor, const ReduceOp &op,
                           const std::shared_ptr<Communicator> &communicator) {
  const bool averages = op.op_ == ReduceOp::AVG;
  entries.require(averages || op.op_ == ReduceOp::SUM, "sparse tensors support only SUM and AVG");
  entries.require(!averages || !c10::isIntegralType(tensor.scalar_type(), true),
                  "sparse tensors of ", tensor.scalar_type(), " do not support AVG");
  const auto sum = std::make_shared<SparseAllReduce>(entries, tensor, averages ? entries.size : 1);

  Operation shapes(entries.name, entries.type, entries.rank, entries.size);
  shapes.accesses.push_back({Region(tensor), true, Write::none});
  shapes.prologues.emplace_back([sum](Operation &self) { sum->read_input(self.rank); });
  add_all_gather(shapes, sum->shapes(), sum->shapes()[shapes.rank]);
  const auto exchange = Batch::submit_before(communicator, std::move(shapes), entries);

  entries.bypasses_sequencer = false;
  entries.inputs = entries.results = {tensor};
  entries.accesses.push_back({Region(sum->shapes()), true, Write::none});
  entries.accesses.push_back({Region(tensor), false, Write::copy_back});
  entries.prologues.emplace_back([sum, exchange](Operation &self) {
    raise_if(exchange->error());
    sum->add_entries(self);
    // This epilogue comes last, since the gathers may have added epilogues too.
    self.epilogues.emplace_back([sum] { sum->store_result(); });
  });
  // The sequencer must know from the start that the operation will have epilogues.
  entries.epilogues.emplace_back([] {});
}

} // namespace eccl
