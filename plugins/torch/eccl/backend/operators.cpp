// What Python calls, as torch.ops.eccl. Operators need neither Python's headers nor a pybind11 that
// matches the one inside PyTorch.
#include "backend.h"
#include "process_exit.h"
#include "shared_memory.h"

#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>
#include <torch/library.h>

namespace eccl {
namespace {

std::vector<int64_t> make_id() {
  ecclUniqueId id;
  check(ecclGetUniqueId(&id));
  const auto *bytes = reinterpret_cast<const uint8_t *>(id.internal);
  return {bytes, bytes + sizeof id};
}

// An operator cannot return a backend, but it can leave one in a process group.
void join_into(const c10::intrusive_ptr<c10d::ProcessGroup> &carrier, at::IntArrayRef id_bytes,
               const std::string &name, int64_t timeout_ms) {
  ecclUniqueId id;
  require(id_bytes.size() == sizeof id, "the store holds no ECCL id");
  std::copy(id_bytes.begin(), id_bytes.end(), reinterpret_cast<uint8_t *>(id.internal));
  const auto communicator = Communicator::join(id, carrier->getRank(), carrier->getSize(), name,
                                               Milliseconds(timeout_ms));
  carrier->setBackend(c10::kCPU, c10d::ProcessGroup::CUSTOM, make_backend(communicator));
}

std::vector<int64_t> failed_ranks(const c10::intrusive_ptr<c10d::ProcessGroup> &group) {
  for (const c10::Device &device : group->getDeviceTypes())
    if (const auto communicator = communicator_of(*group->getBackend(device.type()))) {
      const std::vector<int> ranks = communicator->failed_ranks();
      return {ranks.begin(), ranks.end()};
    }
  std::rethrow_exception(make_error("this process group has no ECCL backend, or "
                                    "TORCH_DISTRIBUTED_DEBUG=DETAIL hides it"));
}

} // namespace

TORCH_LIBRARY(eccl, library) {
  library.def("make_id", make_id);
  library.def("join_into", join_into);
  library.def("failed_ranks", failed_ranks);
  library.def("share_new_tensors", share_new_tensors);
  library.def("prepare_for_exit", prepare_for_exit);
  library.def("enter_python() -> ()"); // implemented there
}

} // namespace eccl
