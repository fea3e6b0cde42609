#include "backend.h"

#include "blocking_hint.h"
#include "collectives.h"
#include "monitored_barrier.h"
#include "permuted.h"
#include "sparse.h"

#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

namespace eccl {
namespace {

using c10d::OpType;
using Wait = Scheduler::Wait;
using TensorVector = std::vector<Tensor>;
using TensorLists = std::vector<TensorVector>;

// Before PyTorch 2.8, most options do not say whether the caller is about to wait.
template <class Options>
auto is_async(const Options &options, int /*preferred*/) -> decltype(options.asyncOp) {
  return options.asyncOp;
}

template <class Options> bool is_async(const Options & /*options*/, long /*fallback*/) {
  return true;
}

// Since that version, PyTorch expects no Work from a blocking call, as NCCL returns none.
template <class Options = c10d::AllreduceOptions>
constexpr auto may_omit_work(int /*preferred*/) -> decltype(Options().asyncOp) {
  return true;
}

constexpr bool may_omit_work(long /*fallback*/) {
  return false;
}

// c10d passes lists because one process used to drive several GPUs.
template <class T> const T &only_element(const Operation &operation, const std::vector<T> &list) {
  operation.require(list.size() == 1, "expected a list with one element, and got ", list.size());
  return list[0];
}

void require_pairs(const Operation &operation, Tensors outputs, Tensors inputs) {
  operation.require(outputs.size() == inputs.size(), "there are ", inputs.size(), " inputs and ",
                    outputs.size(), " outputs");
}

// Clamping keeps an invalid root invalid, so that the library rejects it.
template <class Options> int root_of(const Options &options) {
  return static_cast<int>(std::clamp<int64_t>(options.rootRank, INT_MIN, INT_MAX));
}

// The name of this method differs between versions, so the list form stands in for it.
WorkPointer gather_into_tensor_on(c10d::Backend &backend, Tensor &output, Tensor &input,
                                  const c10d::GatherOptions &options) {
  TensorLists outputs;
  if (options.rootRank == backend.getRank())
    outputs.push_back(output.view({backend.getSize(), -1}).unbind());
  TensorVector inputs{input.reshape({-1})};
  return backend.gather(outputs, inputs, options);
}

bool has_factor(const c10d::ReduceOp &op) {
  return op.op_ == c10d::ReduceOp::PREMUL_SUM;
}

bool has_factor(int /*root*/) {
  return false;
}

class Backend : public Lifecycle {
public:
  using Lifecycle::Lifecycle;

  BackendPointer make_child(const std::shared_ptr<Communicator> &child,
                            const StorePointer &store) const override {
    return make_backend(child, role(), store);
  }

  // ---- Collectives ----

  WorkPointer barrier(const c10d::BarrierOptions &options) override {
    auto work = collective("eccl:barrier", OpType::BARRIER, options, add_barrier);
    c10d::Backend *created = gloo_if_created(); // its barrier waits for its earlier calls
    return created != nullptr ? both_barriers(work, created->barrier(options)) : work;
  }

  void monitoredBarrier(const c10d::BarrierOptions &options, bool wait_all_ranks) override {
    const bool is_unset = options.timeout == c10d::kUnsetTimeout;
    monitored_barrier(communicator(), is_unset ? communicator()->timeout() : options.timeout,
                      wait_all_ranks);
  }

  WorkPointer broadcast(TensorVector &tensors, const c10d::BroadcastOptions &options) override {
    if (is_for_gloo(tensors))
      return gloo().broadcast(tensors, options);
    return collective("eccl:broadcast", OpType::BROADCAST, options, [&](Operation &operation) {
      add_in_any_layout(add_broadcast, operation, only_element(operation, tensors),
                        root_of(options));
    });
  }

  WorkPointer allreduce(TensorVector &tensors, const c10d::AllreduceOptions &options) override {
    if (is_for_gloo(tensors))
      return gloo().allreduce(tensors, options);
    if (!tensors.empty() && tensors[0].is_sparse())
      return allreduce_sparse(tensors, options);
    return collective("eccl:all_reduce", OpType::ALLREDUCE, options, [&](Operation &operation) {
      add_in_any_layout(add_all_reduce, operation, only_element(operation, tensors),
                        options.reduceOp);
    });
  }

  void sum_in_place(const Tensor &tensor) {
    Operation operation("eccl:all_reduce", OpType::ALLREDUCE, rank_, size_);
    describe_collective(operation, false, [&](Operation &) {
      add_in_any_layout(add_all_reduce, operation, tensor, ReduceOp(ReduceOp::SUM));
    });
    if (const auto work = scheduler().submit(operation, Wait::without_work))
      work->wait();
  }

  WorkPointer allreduce_sparse(TensorVector &tensors,
                               const c10d::AllreduceOptions &options) override {
    if (is_for_gloo(tensors))
      return gloo().allreduce_sparse(tensors, options);
    return collective("eccl:sparse_all_reduce", OpType::_ALLREDUCE_SPARSE, options,
                      [&](Operation &operation) {
                        add_sparse_all_reduce(operation, only_element(operation, tensors),
                                              options.reduceOp, communicator());
                      });
  }

  WorkPointer allreduce_coalesced(TensorVector &tensors,
                                  const c10d::AllreduceCoalescedOptions &options) override {
    if (is_for_gloo(tensors))
      return gloo().allreduce_coalesced(tensors, options);
    return collective("eccl:all_reduce", OpType::ALLREDUCE_COALESCED, options,
                      [&](Operation &operation) {
                        for (const Tensor &tensor : tensors) {
                          operation.next_call();
                          add_all_reduce(operation, tensor, options.reduceOp);
                        }
                      });
  }

  WorkPointer reduce(TensorVector &tensors, const c10d::ReduceOptions &options) override {
    if (is_for_gloo(tensors))
      return gloo().reduce(tensors, options);
    return collective("eccl:reduce", OpType::REDUCE, options, [&](Operation &operation) {
      add_in_any_layout(add_reduce, operation, only_element(operation, tensors), options.reduceOp,
                        root_of(options));
    });
  }

  WorkPointer allgather(TensorLists &outputs, TensorVector &inputs,
                        const c10d::AllgatherOptions &options) override {
    if (is_for_gloo(inputs))
      return gloo().allgather(outputs, inputs, options);
    return collective("eccl:all_gather", OpType::ALLGATHER, options, [&](Operation &operation) {
      add_all_gather(operation, only_element(operation, outputs), only_element(operation, inputs));
    });
  }

  WorkPointer _allgather_base(Tensor &output, Tensor &input,
                              const c10d::AllgatherOptions &options) override {
    if (is_for_gloo(input))
      return gloo()._allgather_base(output, input, options);
    return collective("eccl:all_gather", OpType::_ALLGATHER_BASE, options,
                      [&](Operation &operation) { add_all_gather(operation, output, input); });
  }

  // outputs[rank][i] gets that rank's inputs[i].
  WorkPointer allgather_coalesced(TensorLists &outputs, TensorVector &inputs,
                                  const c10d::AllgatherOptions &options) override {
    if (is_for_gloo(inputs))
      return gloo().allgather_coalesced(outputs, inputs, options);
    return collective("eccl:all_gather", OpType::ALLGATHER_COALESCED, options,
                      [&](Operation &operation) {
                        for (const TensorVector &of_rank : outputs)
                          require_pairs(operation, of_rank, inputs);
                        for (size_t i = 0; i < inputs.size(); i++) {
                          TensorVector column;
                          for (const TensorVector &of_rank : outputs)
                            column.push_back(of_rank[i]);
                          operation.next_call();
                          add_all_gather(operation, column, inputs[i]);
                        }
                      });
  }

  WorkPointer allgather_into_tensor_coalesced(TensorVector &outputs, TensorVector &inputs,
                                              const c10d::AllgatherOptions &options) override {
    if (is_for_gloo(inputs))
      return gloo().allgather_into_tensor_coalesced(outputs, inputs, options);
    return collective("eccl:all_gather", OpType::COALESCED, options, [&](Operation &operation) {
      require_pairs(operation, outputs, inputs);
      for (size_t i = 0; i < inputs.size(); i++) {
        operation.next_call();
        add_all_gather(operation, outputs[i], inputs[i]);
      }
    });
  }

  WorkPointer gather(TensorLists &outputs, TensorVector &inputs,
                     const c10d::GatherOptions &options) override {
    if (is_for_gloo(inputs))
      return gloo().gather(outputs, inputs, options);
    return collective("eccl:gather", OpType::GATHER, options, [&](Operation &operation) {
      add_gather(operation,
                 options.rootRank == rank_ ? only_element(operation, outputs) : Tensors(),
                 only_element(operation, inputs), root_of(options));
    });
  }

  WorkPointer scatter(TensorVector &outputs, TensorLists &inputs,
                      const c10d::ScatterOptions &options) override {
    if (is_for_gloo(outputs))
      return gloo().scatter(outputs, inputs, options);
    return collective("eccl:scatter", OpType::SCATTER, options, [&](Operation &operation) {
      add_scatter(operation, only_element(operation, outputs),
                  options.rootRank == rank_ ? only_element(operation, inputs) : Tensors(),
                  root_of(options));
    });
  }

  WorkPointer reduce_scatter(TensorVector &outputs, TensorLists &inputs,
                             const c10d::ReduceScatterOptions &options) override {
    if (is_for_gloo(outputs))
      return gloo().reduce_scatter(outputs, inputs, options);
    return collective("eccl:reduce_scatter", OpType::REDUCE_SCATTER, options,
                      [&](Operation &operation) {
                        add_reduce_scatter(operation, only_element(operation, outputs),
                                           only_element(operation, inputs), options.reduceOp);
                      });
  }

  WorkPointer _reduce_scatter_base(Tensor &output, Tensor &input,
                                   const c10d::ReduceScatterOptions &options) override {
    if (is_for_gloo(input))
      return gloo()._reduce_scatter_base(output, input, options);
    return collective("eccl:reduce_scatter", OpType::_REDUCE_SCATTER_BASE, options,
                      [&](Operation &operation) {
                        add_reduce_scatter(operation, output, input, options.reduceOp);
                      });
  }

  WorkPointer reduce_scatter_tensor_coalesced(TensorVector &outputs, TensorVector &inputs,
                                              const c10d::ReduceScatterOptions &options) override {
    if (is_for_gloo(inputs))
      return gloo().reduce_scatter_tensor_coalesced(outputs, inputs, options);
    return collective("eccl:reduce_scatter", OpType::COALESCED, options, [&](Operation &operation) {
      require_pairs(operation, outputs, inputs);
      for (size_t i = 0; i < inputs.size(); i++) {
        operation.next_call();
        add_reduce_scatter(operation, outputs[i], inputs[i], options.reduceOp);
      }
    });
  }

  WorkPointer alltoall_base(Tensor &output, Tensor &input, std::vector<int64_t> &output_splits,
                            std::vector<int64_t> &input_splits,
                            const c10d::AllToAllOptions &options) override {
    if (is_for_gloo(input))
      return gloo().alltoall_base(output, input, output_splits, input_splits, options);
    return collective("eccl:all_to_all", OpType::ALLTOALL_BASE, options, [&](Operation &operation) {
      add_all_to_all(operation, output, input, output_splits, input_splits);
    });
  }

  WorkPointer alltoall(TensorVector &outputs, TensorVector &inputs,
                       const c10d::AllToAllOptions &options) override {
    if (is_for_gloo(inputs))
      return gloo().alltoall(outputs, inputs, options);
    return collective("eccl:all_to_all", OpType::ALLTOALL, options,
                      [&](Operation &operation) { add_all_to_all(operation, outputs, inputs); });
  }

  // ---- Point-to-point calls, which Gloo cannot make on a device ----

  WorkPointer send(TensorVector &tensors, int peer, int tag) override {
    return p2p("eccl:send", OpType::SEND, tensors, [&](Operation &operation) {
      add_send(operation, only_element(operation, tensors), peer, tag);
    });
  }

  WorkPointer recv(TensorVector &tensors, int peer, int tag) override {
    return p2p("eccl:recv", OpType::RECV, tensors, [&](Operation &operation) {
      add_receive(operation, only_element(operation, tensors), peer, tag);
    });
  }

  WorkPointer recvAnysource(TensorVector &tensors, int tag) override {
    return p2p("eccl:recvAnySource", OpType::RECVANYSOURCE, tensors, [&](Operation &operation) {
      add_receive(operation, only_element(operation, tensors), std::nullopt, tag);
    });
  }

  // With coalescing, batch_isend_irecv returns one Work, where Gloo's users expect one for each
  // call.
  bool supportsCoalescing() const override {
    return !role().replaces_gloo;
  }

  void startCoalescing() override {
    scheduler().start_coalescing();
  }

  WorkPointer endCoalescing() override {
    return scheduler().end_coalescing({"eccl:coalesced", OpType::COALESCED, rank_, size_});
  }

  // Older versions of PyTorch lack this method, so it cannot be marked "override".
  WorkPointer gather_into_tensor(Tensor &output, Tensor &input,
                                 const c10d::GatherOptions &options) {
    if (is_for_gloo(input))
      return gather_into_tensor_on(gloo(), output, input, options);
    return collective("eccl:gather", OpType::GATHER, options, [&](Operation &operation) {
      add_gather(operation, output, input, root_of(options));
    });
  }

private:
  using Describe = c10::function_ref<void(Operation &)>;

  template <class Add, class... Arguments>
  void add_in_any_layout(Add *add, Operation &operation, const Tensor &tensor,
                         const Arguments &...arguments) {
    // A permuted call may be described again later, when a factor in a tensor may have changed.
    if (!is_long_and_permuted(operation, tensor) || (has_factor(arguments) || ...))
      return add(operation, tensor, arguments...);
    add_permuted(operation, tensor, communicator(),
                 [=](Operation &self, const Tensor &view) { add(self, view, arguments...); });
  }

  void describe_or_reject(Operation &operation, Describe describe, bool is_collective) {
    operation.replaces_gloo = role().replaces_gloo;
    try {
      describe(operation);
    } catch (const c10::Error &) {
      scheduler().reject(is_collective);
      throw;
    }
  }

  void describe_collective(Operation &operation, bool is_async, Describe describe) {
    count_collective();
    scheduler().prepare(operation, is_async);
    describe_or_reject(operation, describe, true);
  }

  template <class Options>
  WorkPointer collective(const char *name, OpType type, const Options &options, Describe describe) {
    Operation operation(name, type, rank_, size_);
    if (options.timeout != c10d::kUnsetTimeout)
      operation.timeout = options.timeout;
    describe_collective(operation, is_async(options, 0), describe);
    if (is_async(options, 0))
      return scheduler().submit(operation, Wait::later);
    // Code that was written for Gloo may use the Work of a blocking call.
    const bool omits_work = may_omit_work(0) && !role().replaces_gloo;
    return submit(operation, omits_work ? Wait::without_work : Wait::with_work);
  }

  WorkPointer submit(Operation &operation, Wait wait) {
    // PyTorch would register a missing Work too, and later wait for it.
    const bool needs_work = wait == Wait::without_work &&
                            (is_recorded() || c10d::allow_inflight_collective_as_graph_input());
    return scheduler().submit(operation, needs_work ? Wait::with_work : wait);
  }

  WorkPointer p2p(const char *name, OpType type, Tensors tensors, Describe describe) {
    const Wait wait = tensors.size() == 1 ? take_blocking_hint(tensors[0]) : Wait::later;
    Operation operation(name, type, rank_, size_);
    scheduler().prepare(operation, wait == Wait::later);
    describe_or_reject(operation, describe, false);
    return submit(operation, wait);
  }
};

} // namespace

BackendPointer make_backend(const std::shared_ptr<Communicator> &communicator, Role role,
                            const StorePointer &store) {
  return c10::make_intrusive<Backend>(communicator, role, store);
}

void sum_in_place(c10d::Backend &backend, const at::Tensor &tensor) {
  static_cast<Backend &>(backend).sum_in_place(tensor);
}

} // namespace eccl
