// One c10d call, translated: the library calls to make, and the memory that they use.
//
// Describing an operation touches no data, since an earlier call may yet write its tensors. Copies
// are left to its prologues and epilogues.
#pragma once

#include "accelerator.h"
#include "sequenced_batch.h"
#include "storage_guard.h"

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

  const char *name; // in the profiler and in messages
  c10d::OpType type;
  int rank, size;

  // The calls get the pair communicator of a peer, and otherwise the group's.
  int peer = all_ranks, tag = no_tag;
  bool must_complete = true; // others need it, so it must be finished before the group closes
  // It blocks its caller and no other call is pending, so the order need not know of its memory.
  bool bypasses_sequencer = false;
  std::optional<Milliseconds> timeout;
  std::optional<c10::Device> device;       // of its tensors
  std::optional<c10::Stream> torch_stream; // the caller's, unless they are on the CPU
  std::vector<Call> calls;
  std::vector<std::function<void(Operation &)>> prologues; // before the calls; they may add more
  std::vector<std::function<void()>> epilogues;            // after the calls have succeeded
  std::vector<at::Tensor> inputs, results;
  std::vector<StorageGuard> storage_guards;
  std::vector<Access> accesses;
  std::shared_ptr<AccessIndex>
      batch_accesses; // of the earlier calls that start together with this one
  std::shared_ptr<ecclStatus_t> status;

  Operation(const char *name, c10d::OpType type, int rank, int size)
      : name(name), type(type), rank(rank), size(size) {}
  Operation(Operation &&) = default;

  bool is_collective() const {
    return peer == all_ranks;
  }
  bool is_receive() const {
    return status != nullptr;
  }

  template <class... Parts> void require(bool condition, const Parts &...parts) const {
    eccl::require(condition, name, ": ", parts...);
  }

  // Notes the tensor's device and the caller's stream on it.
  void check_tensor(const at::Tensor &tensor);

  Buffer input(const at::Tensor &tensor, Use use) {
    return buffer_for(tensor, use, /*reads=*/true, /*writes=*/false);
  }
  Buffer output(const at::Tensor &tensor, Use use) {
    return buffer_for(tensor, use, /*reads=*/false, /*writes=*/true);
  }
  Buffer input_and_output(const at::Tensor &tensor, Use use) {
    return buffer_for(tensor, use, /*reads=*/true, /*writes=*/true);
  }
  // Where tensors overlap, the last one's values remain.
  std::vector<Buffer> outputs(at::TensorList tensors);
  // An output of which only the elements that `status` counts are written.
  Buffer receive_into(const at::Tensor &tensor);

  // Memory for the library in place of tensors like `model`, and the ways into it and out of it.
  at::Tensor make_dense(at::IntArrayRef sizes, const at::Tensor &like,
                        std::optional<at::ScalarType> dtype = std::nullopt);
  void copy_before(const at::Tensor &dense, const at::Tensor &source);
  void copy_after(const at::Tensor &target, const at::Tensor &dense);
  // Memory that is none of the caller's tensors.
  Buffer scratch(const at::Tensor &dense);

  // Copies the latest input if it overlaps an output, unless it lies where an in-place call's does.
  void copy_if_aliased(Buffer &input, c10::ArrayRef<Buffer> outputs,
                       const char *in_place = nullptr);

  // To be called before each of several calls, and after the last if more operations follow.
  // Calls that start together read what was there before any of them, and write in their order.
  void next_call();

private:
  Buffer buffer_for(const at::Tensor &tensor, Use use, bool reads, bool writes);
  bool copies_to_host() const;
  bool conflicts_with_pending_call(const Access &access) const;
  // Undefined if the library can have the tensor's own memory, which this then reserves.
  at::Tensor temporary_for(const at::Tensor &tensor, Use use, bool reads, bool writes);
  at::Tensor guard_tensor(const at::Tensor &tensor, bool reads, Write write);

  size_t indexed_accesses_ = 0;
};

// Copies without autograd's knowledge, as all of c10d writes to tensors.
void overwrite(const at::Tensor &target, const at::Tensor &source, bool may_be_queued = false);

} // namespace eccl
