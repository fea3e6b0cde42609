// An operation is one c10d call in the library's terms: the library calls to make, and the memory
// that they use. The functions of collectives.h describe it, and a Batch runs it.
//
// Describing an operation touches no data, because an earlier call may still write its tensors. The
// prologues copy the inputs, and the epilogues copy the results.
//
// An operation belongs to the thread that describes it, and then to its batch.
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

// Dense memory that the library can use: a tensor's own, or a temporary on its device or the host.
struct Buffer {
  char *data = nullptr;
  size_t count = 0;
  at::ScalarType dtype = at::kByte;
  ecclDataType_t type = ecclUint8; // `dtype` in the library's terms

  size_t bytes() const {
    return count * c10::elementSize(dtype);
  }
};

// These hold the tensors of most calls without an allocation.
using Buffers = c10::SmallVector<Buffer, 8>;
using TensorArray = c10::SmallVector<at::Tensor, 2>;

// A dtype that the library lacks is moved as bytes, or reduced in a wider type.
enum class Use { move, reduce };

// The arguments of a long call whose ranks announce their layouts (see announcement.h).
struct Announcement {
  const char *name;
  size_t count;
  ecclDataType_t type;
  ecclRedOp_t op;
  int root;
};

struct Operation {
  using Call = std::function<ecclResult_t(ecclComm_t, ecclStream_t)>;

  const char *name; // for the profiler and for error messages
  c10d::OpType type;
  int rank, size;
  bool is_on_one_host = false;
  bool replaces_gloo = false; // the profiler then shows "gloo:" before the call's name

  // If `peer` is a rank, the calls run on the pair communicator. Otherwise they run on the group's.
  int peer = all_ranks, tag = no_tag;
  // Peers need the call, so closing the group waits for it. Only receives and the calls of a
  // monitored barrier are cancelled instead.
  bool must_complete = true;
  bool blocks = false; // the caller waits at once
  // The call is blocking and no other call is pending, so its accesses need not be recorded.
  bool bypasses_sequencer = false;
  std::optional<Milliseconds> timeout;
  std::optional<c10::Device> device;       // the device of the tensors
  std::optional<c10::Stream> torch_stream; // the caller's stream; empty for CPU tensors
  c10::SmallVector<Call, 1> calls;
  std::optional<Announcement> announcement; // precedes the call if it is a batch's only collective
  // Prologues run before the calls, and may add further prologues, calls and epilogues.
  std::vector<std::function<void(Operation &)>> prologues;
  std::vector<std::function<void()>> epilogues; // run after the calls have succeeded
  TensorArray inputs, results;
  c10::SmallVector<StorageGuard, 3> storage_guards;
  Accesses accesses;
  // The accesses of the earlier calls that start together with this call.
  std::shared_ptr<AccessIndex> batch_accesses;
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

  // Rejects an unsupported tensor, and records the tensor's device and the caller's stream.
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
  // Where the tensors overlap, the values of the last tensor in the list remain.
  Buffers outputs(at::TensorList tensors);
  // Like output(), but only the elements that `status` counts are written.
  Buffer receive_into(const at::Tensor &tensor);

  // make_dense allocates a temporary that the library can use instead of tensors such as `like`.
  // copy_before adds a prologue that fills it, and copy_after an epilogue that empties it.
  at::Tensor make_dense(at::IntArrayRef sizes, const at::Tensor &like,
                        std::optional<at::ScalarType> dtype = std::nullopt);
  void copy_before(const at::Tensor &dense, const at::Tensor &source);
  void copy_after(const at::Tensor &target, const at::Tensor &dense);
  // Returns the buffer of a temporary, and keeps the temporary alive.
  Buffer scratch(const at::Tensor &dense);

  // Moves the most recent input to a temporary if it overlaps an output. An input at `in_place`,
  // where the library expects the input of an in-place call, stays.
  void copy_if_aliased(Buffer &input, c10::ArrayRef<Buffer> outputs,
                       const char *in_place = nullptr);

  // Call this before describing each of several calls, and after the last if more operations join
  // the batch. Calls that start together all read the old values, and write in the order of issue.
  void next_call();

  void run_prologues();
  void run_epilogues() const;

private:
  Buffer buffer_for(const at::Tensor &tensor, Use use, bool reads, bool writes);
  bool copies_to_host() const;
  bool conflicts_with_pending_call(const Access &access) const;
  // Returns an undefined tensor if the library can use the tensor's own memory. In that case it
  // records the access and guards the storage.
  at::Tensor temporary_for(const at::Tensor &tensor, Use use, bool reads, bool writes);
  at::Tensor guard_tensor(const at::Tensor &tensor, bool reads, Write write);

  size_t indexed_accesses_ = 0;
};

} // namespace eccl
