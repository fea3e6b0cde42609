// One c10d call, translated: the library calls to make, and the memory that they use.
#pragma once

#include "accelerator.h"

#include <ATen/core/Tensor.h>
#include <torch/csrc/distributed/c10d/Types.hpp>
#include <torch/csrc/distributed/c10d/Work.hpp>

#include <functional>
#include <optional>
#include <vector>

namespace eccl {

// Dense memory that the library can use: a tensor's own, or a copy on its device or on the host.
struct Buffer {
  char *data = nullptr;
  size_t count = 0;
  at::ScalarType dtype = at::kByte;
  ecclDataType_t type = ecclUint8; // the same, in the library's terms

  size_t bytes() const {
    return count * c10::elementSize(dtype);
  }
};

// A dtype that the library lacks is moved as bytes, and reduced in a wider type.
enum class Use { move, reduce };

struct Operation {
  using Call = std::function<ecclResult_t(ecclComm_t, ecclStream_t)>;

  // With the ranks, these are the values of `peer`, in the order in which a batch is issued.
  static constexpr int all_ranks = INT_MIN, any_rank = INT_MAX;

  const char *title; // in the profiler and in messages
  c10d::OpType type;
  int rank, size;

  // The calls get the pair communicator of a peer, and otherwise the group's.
  int peer = all_ranks;
  bool is_owed = true; // others need it, so it must be finished before the group closes
  std::optional<Milliseconds> timeout;
  std::optional<c10::Device> device; // of its tensors
  std::optional<c10::Stream> queue;  // the caller's, unless they are on the CPU
  std::vector<Call> calls;
  std::vector<std::function<void()>> epilogues; // after the calls have succeeded
  std::vector<at::Tensor> inputs, results, in_use;
  std::shared_ptr<ecclStatus_t> status;

  Operation(const char *title, c10d::OpType type, int rank, int size)
      : title(title), type(type), rank(rank), size(size) {}

  bool is_collective() const {
    return peer == all_ranks;
  }

  template <class... Parts> void require(bool condition, const Parts &...parts) const {
    eccl::require(condition, title, ": ", parts...);
  }

  Buffer input(const at::Tensor &tensor, Use use);
  Buffer output(const at::Tensor &tensor, Use use);
  Buffer input_and_output(const at::Tensor &tensor, Use use);
  // Memory for the library in place of tensors like `model`, and the way to copy one into it.
  at::Tensor make_dense(at::IntArrayRef sizes, const at::Tensor &model,
                        std::optional<at::ScalarType> dtype = std::nullopt);
  void fill(const at::Tensor &dense, const at::Tensor &source);
  // Memory that is none of the caller's tensors.
  Buffer scratch(const at::Tensor &dense);

  // Copies `input` if it overlaps an output, unless it lies where an in-place call's input does.
  void separate(Buffer &input, c10::ArrayRef<Buffer> outputs, const char *in_place = nullptr);

private:
  void admit(const at::Tensor &tensor);
  bool copies_to_host() const;
  at::Tensor densify(const at::Tensor &tensor, Use use, bool keeps_values);
  Buffer result(const at::Tensor &tensor, const at::Tensor &dense);
};

// Copies without autograd's knowledge, as all of c10d writes to tensors.
void overwrite(const at::Tensor &target, const at::Tensor &source, bool may_be_queued = false);

} // namespace eccl
