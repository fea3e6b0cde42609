#include "collectives.h"

#include "announcement.h"
#include "reduction.h"

#include <numeric>

namespace eccl {
namespace {

// One buffer for each rank, in the form that the library's calls with uneven counts take. Separate
// tensors become offsets from the lowest address, which saves copying them into one buffer.
struct Blocks {
  explicit Blocks(const Buffers &buffers) {
    for (const Buffer &buffer : buffers)
      if (buffer.count > 0 && (base == nullptr || buffer.data < base))
        base = buffer.data;
    for (const Buffer &buffer : buffers) {
      counts.push_back(buffer.count);
      offsets.push_back(buffer.count > 0 ? (buffer.data - base) / c10::elementSize(buffer.dtype)
                                         : 0);
    }
  }

  char *base = nullptr;
  c10::SmallVector<size_t, 8> counts, offsets;
};

void require_dtype(const Operation &operation, const Tensor &tensor, const Tensor &like) {
  operation.require(tensor.scalar_type() == like.scalar_type(),
                    "the tensors differ in dtype: ", like.scalar_type(), " and ",
                    tensor.scalar_type());
}

void require_one_for_each_rank(const Operation &operation, Tensors tensors, const Tensor &like) {
  operation.require(tensors.size() == static_cast<size_t>(operation.size), "the list has ",
                    tensors.size(), " tensors, and the group has ", operation.size, " ranks");
  for (const Tensor &tensor : tensors)
    require_dtype(operation, tensor, like);
}

void require_parts(const Operation &operation, const Tensor &whole, const Tensor &part, int parts) {
  require_dtype(operation, whole, part);
  operation.require(whole.numel() == part.numel() * parts, "a tensor of shape ", whole.sizes(),
                    " must hold ", parts, " x ", part.numel(), " elements");
}

void require_equal_blocks(const Operation &operation, Tensors tensors, const Tensor &like) {
  require_one_for_each_rank(operation, tensors, like);
  for (const Tensor &tensor : tensors)
    require_parts(operation, tensor, like, 1);
}

// ecclGatherV and ecclScatterV use the root's tensors where they lie. ecclGather and ecclScatter
// need a copy with a row for each rank, but can send short blocks between hosts along a tree. All
// ranks choose alike, since they know the size of a block.
bool needs_rows(const Operation &operation, const Buffer &block) {
  constexpr size_t longest_tree_block = 16 << 10;
  return !operation.is_on_one_host && block.bytes() <= longest_tree_block;
}

Tensor row_like(const Tensor &rows, Tensors tensors, size_t rank) {
  return rows[static_cast<int64_t>(rank)].view(tensors[rank].sizes());
}

Buffers inputs_of(Operation &operation, Tensors tensors, Use use, c10::ArrayRef<Buffer> outputs,
                  const char *own_in_place = nullptr) {
  Buffers buffers;
  for (int rank = 0; rank < operation.size; rank++) {
    buffers.push_back(operation.input(tensors[rank], use));
    operation.copy_if_aliased(buffers.back(), outputs,
                              rank == operation.rank ? own_in_place : nullptr);
  }
  return buffers;
}

Buffers split_rows(const Operation &operation, const Tensor &tensor, Buffer whole,
                   at::IntArrayRef splits) {
  const int64_t rows = tensor.dim() > 0 ? tensor.size(0) : 1;
  const at::DimVector equal_splits(splits.empty() ? operation.size : 0, rows / operation.size);
  const at::IntArrayRef row_counts = splits.empty() ? equal_splits : splits;
  operation.require(!splits.empty() || rows % operation.size == 0, rows,
                    " rows cannot be split equally among ", operation.size, " ranks");
  const auto fits = [rows](int64_t count) { return count >= 0 && count <= rows; };
  operation.require(row_counts.size() == static_cast<size_t>(operation.size) &&
                        std::all_of(row_counts.begin(), row_counts.end(), fits) &&
                        std::accumulate(row_counts.begin(), row_counts.end(), int64_t{0}) == rows,
                    "the split sizes ", splits, " do not divide ", rows, " rows among ",
                    operation.size, " ranks");
  const size_t row_length = rows > 0 ? whole.count / rows : 0;
  Buffers parts;
  for (const int64_t count : row_counts) {
    whole.count = count * row_length;
    parts.push_back(whole);
    whole.data += whole.bytes();
  }
  return parts;
}

void add_all_to_all(Operation &operation, const Buffers &outputs, const Buffers &inputs) {
  operation.calls.emplace_back([send = Blocks(inputs), recv = Blocks(outputs),
                                type = inputs[0].type](auto comm, auto stream) {
    return ecclAlltoAllv(send.base, send.counts.data(), send.offsets.data(), type, recv.base,
                         recv.counts.data(), recv.offsets.data(), type, comm, stream);
  });
}

// `blocks` is empty except on the root. If the call needs rows, they follow each other.
void add_gather(Operation &operation, const Buffers &blocks, const Buffer &send, int root) {
  operation.calls.emplace_back([send, root, recv = Blocks(blocks),
                                has_rows = needs_rows(operation, send)](auto comm, auto stream) {
    return has_rows ? ecclGather(send.data, recv.base, send.count, send.type, root, comm, stream)
                    : ecclGatherV(send.data, send.count, recv.base, recv.counts.data(),
                                  recv.offsets.data(), send.type, root, comm, stream);
  });
}

// Sets the operation's peer, and returns the peer's rank in the pair communicator.
int set_peer(Operation &operation, int peer) {
  operation.require(peer >= 0 && peer < operation.size, "peer ", peer, " is not one of the ",
                    operation.size, " ranks");
  operation.peer = peer;
  return rank_in_pair(peer, operation.rank);
}

} // namespace

void add_barrier(Operation &operation) {
  operation.calls.emplace_back(ecclBarrier);
}

ecclResult_t issue_placeholder(ecclComm_t comm, ecclStream_t stream) {
  return ecclAllReduce(nullptr, nullptr, 0, ecclBool, ecclProd, comm, stream);
}

void add_broadcast(Operation &operation, const Tensor &tensor, int root) {
  const bool is_root = operation.rank == root;
  const Buffer buffer =
      is_root ? operation.input(tensor, Use::move) : operation.input_and_output(tensor, Use::move);
  if (is_root)
    operation.results.push_back(tensor);
  announce_if_long(operation, "broadcast", buffer, {}, root);
  operation.calls.emplace_back([=](auto comm, auto stream) {
    return ecclBroadcast(buffer.data, buffer.data, buffer.count, buffer.type, root, comm, stream);
  });
}

void add_all_reduce(Operation &operation, const Tensor &tensor, const ReduceOp &op) {
  const Buffer buffer = operation.input_and_output(tensor, Use::reduce);
  const Reduction reduction(operation, op, buffer);
  announce_if_long(operation, "all_reduce", buffer, reduction.built_in_op(), 0);
  operation.calls.emplace_back([=](auto comm, auto stream) {
    return reduction.apply(comm, [&](ecclRedOp_t library_op) {
      return ecclAllReduce(buffer.data, buffer.data, buffer.count, buffer.type, library_op, comm,
                           stream);
    });
  });
}

void add_reduce(Operation &operation, const Tensor &tensor, const ReduceOp &op, int root) {
  const bool is_root = operation.rank == root;
  const Buffer buffer = is_root ? operation.input_and_output(tensor, Use::reduce)
                                : operation.input(tensor, Use::reduce);
  if (!is_root)
    operation.results.push_back(tensor);
  const Reduction reduction(operation, op, buffer);
  announce_if_long(operation, "reduce", buffer, reduction.built_in_op(), root);
  operation.calls.emplace_back([=](auto comm, auto stream) {
    return reduction.apply(comm, [&](ecclRedOp_t library_op) {
      return ecclReduce(buffer.data, is_root ? buffer.data : nullptr, buffer.count, buffer.type,
                        library_op, root, comm, stream);
    });
  });
}

void add_all_gather(Operation &operation, const Tensor &output, const Tensor &input) {
  require_parts(operation, output, input, operation.size);
  const Buffer recv = operation.output(output, Use::move);
  Buffer send = operation.input(input, Use::move);
  operation.copy_if_aliased(send, recv, recv.data + operation.rank * send.bytes());
  operation.calls.emplace_back([=](auto comm, auto stream) {
    return ecclAllGather(send.data, recv.data, send.count, send.type, comm, stream);
  });
}

void add_all_gather(Operation &operation, Tensors outputs, const Tensor &input) {
  require_one_for_each_rank(operation, outputs, input);
  require_parts(operation, outputs[operation.rank], input, 1);
  const Buffers blocks = operation.outputs(outputs);
  Buffer send = operation.input(input, Use::move);
  operation.copy_if_aliased(send, blocks, blocks[operation.rank].data);
  operation.calls.emplace_back([send, recv = Blocks(blocks)](auto comm, auto stream) {
    return ecclAllGatherV(send.data, send.count, recv.base, recv.counts.data(), recv.offsets.data(),
                          send.type, comm, stream);
  });
}

void add_reduce_scatter(Operation &operation, const Tensor &output, const Tensor &input,
                        const ReduceOp &op) {
  require_parts(operation, input, output, operation.size);
  const Buffer recv = operation.output(output, Use::reduce);
  Buffer send = operation.input(input, Use::reduce);
  operation.copy_if_aliased(send, recv, recv.data - operation.rank * recv.bytes());
  operation.calls.emplace_back(
      [=, reduction = Reduction(operation, op, recv)](auto comm, auto stream) {
        return reduction.apply(comm, [&](ecclRedOp_t library_op) {
          return ecclReduceScatter(send.data, recv.data, recv.count, recv.type, library_op, comm,
                                   stream);
        });
      });
}

void add_reduce_scatter(Operation &operation, const Tensor &output, Tensors inputs,
                        const ReduceOp &op) {
  require_one_for_each_rank(operation, inputs, output);
  require_parts(operation, inputs[operation.rank], output, 1);
  const Buffer recv = operation.output(output, Use::reduce);
  operation.calls.emplace_back(
      [recv, send = Blocks(inputs_of(operation, inputs, Use::reduce, recv, recv.data)),
       reduction = Reduction(operation, op, recv)](auto comm, auto stream) {
        return reduction.apply(comm, [&](ecclRedOp_t library_op) {
          return ecclReduceScatterV(send.base, send.counts.data(), send.offsets.data(), recv.data,
                                    recv.count, recv.type, library_op, comm, stream);
        });
      });
}

void add_gather(Operation &operation, const Tensor &output, const Tensor &input, int root) {
  Buffer send = operation.input(input, Use::move);
  Buffers blocks;
  if (operation.rank == root) {
    require_parts(operation, output, input, operation.size);
    Buffer block = operation.output(output, Use::move);
    operation.copy_if_aliased(send, block, block.data + root * send.bytes());
    for (block.count = send.count; blocks.size() < static_cast<size_t>(operation.size);
         block.data += block.bytes())
      blocks.push_back(block);
  }
  add_gather(operation, blocks, send, root);
}

void add_gather(Operation &operation, Tensors outputs, const Tensor &input, int root) {
  Buffer send = operation.input(input, Use::move);
  Buffers blocks;
  if (operation.rank == root) {
    require_equal_blocks(operation, outputs, input);
    if (needs_rows(operation, send)) {
      const Tensor rows = operation.make_dense({operation.size, input.numel()}, input);
      blocks = {operation.scratch(rows)};
      operation.results.assign(outputs.begin(), outputs.end());
      for (size_t rank = 0; rank < outputs.size(); rank++)
        operation.copy_after(outputs[rank], row_like(rows, outputs, rank));
    } else {
      blocks = operation.outputs(outputs);
      operation.copy_if_aliased(send, blocks, blocks[root].data);
    }
  }
  add_gather(operation, blocks, send, root);
}

void add_scatter(Operation &operation, const Tensor &output, Tensors inputs, int root) {
  const Buffer recv = operation.output(output, Use::move);
  const bool has_rows = needs_rows(operation, recv);
  Buffers blocks;
  if (operation.rank == root) {
    require_equal_blocks(operation, inputs, output);
    if (has_rows) {
      const Tensor rows = operation.make_dense({operation.size, output.numel()}, output);
      for (size_t rank = 0; rank < inputs.size(); rank++)
        operation.copy_before(row_like(rows, inputs, rank), inputs[rank]);
      blocks = {operation.scratch(rows)};
      operation.inputs.assign(inputs.begin(), inputs.end());
    } else {
      blocks = inputs_of(operation, inputs, Use::move, recv, recv.data);
    }
  }
  operation.calls.emplace_back([=, send = Blocks(blocks)](auto comm, auto stream) {
    return has_rows ? ecclScatter(send.base, recv.data, recv.count, recv.type, root, comm, stream)
                    : ecclScatterV(send.base, send.counts.data(), send.offsets.data(), recv.data,
                                   recv.count, recv.type, root, comm, stream);
  });
}

// This always uses ecclAlltoAllv, because one rank may list the equal splits that another omits.
void add_all_to_all(Operation &operation, const Tensor &output, const Tensor &input,
                    at::IntArrayRef output_splits, at::IntArrayRef input_splits) {
  require_dtype(operation, output, input);
  const Buffer recv = operation.output(output, Use::move);
  Buffer send = operation.input(input, Use::move);
  operation.copy_if_aliased(send, recv);
  add_all_to_all(operation, split_rows(operation, output, recv, output_splits),
                 split_rows(operation, input, send, input_splits));
}

void add_all_to_all(Operation &operation, Tensors outputs, Tensors inputs) {
  operation.require(!inputs.empty(), "the input list is empty");
  require_one_for_each_rank(operation, inputs, inputs[0]);
  require_one_for_each_rank(operation, outputs, inputs[0]);
  const Buffers recv = operation.outputs(outputs);
  add_all_to_all(operation, recv, inputs_of(operation, inputs, Use::move, recv));
}

void add_send(Operation &operation, const Tensor &tensor, int peer, int tag) {
  operation.require(tag >= 0, "tag ", tag, " is negative");
  operation.tag = tag;
  const int receiver = set_peer(operation, peer);
  const Buffer send = operation.input(tensor, Use::move);
  operation.results.push_back(tensor);
  operation.calls.emplace_back([=](auto comm, auto stream) {
    return ecclSendTagged(send.data, send.count, send.type, receiver, tag, comm, stream);
  });
}

void add_receive(Operation &operation, const Tensor &tensor, std::optional<int> peer, int tag) {
  operation.require(tag >= 0, "tag ", tag, " is negative");
  operation.peer = any_rank;
  operation.tag = tag;
  operation.must_complete = false;
  const int sender = peer ? set_peer(operation, *peer) : ECCL_ANY_SOURCE;
  operation.status = std::make_shared<ecclStatus_t>();
  // As with Gloo, a shorter message leaves the rest of the tensor as it was.
  const Buffer recv = operation.receive_into(tensor);
  operation.calls.emplace_back([=, status = operation.status](auto comm, auto stream) {
    return ecclRecvTagged(recv.data, recv.count, recv.type, sender, tag, status.get(), comm,
                          stream);
  });
}

} // namespace eccl
