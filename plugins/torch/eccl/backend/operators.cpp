// The functions that the Python package calls, as torch.ops.eccl. Unlike a Python extension,
// operators need neither Python's headers nor a pybind11 that matches PyTorch's.
#include "backend.h"
#include "direct_all_reduce.h"
#include "process_exit.h"
#include "shared_memory.h"

#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>
#include <torch/library.h>

namespace eccl {
namespace {

std::vector<int64_t> get_unique_id() {
  ecclUniqueId id;
  check(ecclGetUniqueId(&id));
  const auto *bytes = reinterpret_cast<const uint8_t *>(id.internal);
  return {bytes, bytes + sizeof id};
}

// An operator cannot return a backend, so it stores the backend in an empty process group.
void init_backend(const c10::intrusive_ptr<c10d::ProcessGroup> &empty_group,
                  at::IntArrayRef id_bytes, const std::string &name, int64_t timeout_ms,
                  bool deterministic, int64_t quantize_bits) {
  ecclUniqueId id;
  require(id_bytes.size() == sizeof id, "the value that rank 0 put in the store is not an ECCL id");
  std::copy(id_bytes.begin(), id_bytes.end(), reinterpret_cast<uint8_t *>(id.internal));
  const auto communicator = Communicator::join(id, empty_group->getRank(), empty_group->getSize(),
                                               name, Milliseconds(timeout_ms),
                                               {deterministic, static_cast<int>(quantize_bits)});
  empty_group->setBackend(c10::kCPU, c10d::ProcessGroup::CUSTOM, make_backend(communicator));
}

std::shared_ptr<Communicator> communicator_in(c10d::ProcessGroup &group) {
  for (const c10::Device &device : group.getDeviceTypes())
    if (auto communicator = communicator_of(*group.getBackend(device.type())))
      return communicator;
  std::rethrow_exception(make_error("this process group has no ECCL backend, or "
                                    "TORCH_DISTRIBUTED_DEBUG=DETAIL hides it"));
}

std::vector<int64_t> failed_ranks(const c10::intrusive_ptr<c10d::ProcessGroup> &group) {
  const std::vector<int> ranks = communicator_in(*group)->failed_ranks();
  return {ranks.begin(), ranks.end()};
}

// Returns the address of the group's backend for CPU tensors, or 0 if that is not ECCL's.
int64_t backend_address(const c10::intrusive_ptr<c10d::ProcessGroup> &group) {
  const std::vector<c10::Device> devices = group->getDeviceTypes();
  if (std::none_of(devices.begin(), devices.end(), std::mem_fn(&c10::Device::is_cpu)))
    return 0;
  const BackendPointer backend = group->getBackend(c10::kCPU);
  return communicator_of(*backend) ? reinterpret_cast<intptr_t>(backend.get()) : 0;
}

// Returns the timeout in milliseconds, which the new backend inherits.
int64_t shrink_backend(const c10::intrusive_ptr<c10d::ProcessGroup> &empty_group,
                       const c10::intrusive_ptr<c10d::ProcessGroup> &group,
                       at::IntArrayRef excluded, bool force) {
  const auto parent = communicator_in(*group);
  const int flags = ECCL_SHRINK_ABORT | (force ? ECCL_SHRINK_FORCE : 0);
  const auto shrunk = parent->shrink({excluded.begin(), excluded.end()}, flags, parent->timeout());
  empty_group->setBackend(c10::kCPU, c10d::ProcessGroup::CUSTOM, make_backend(shrunk));
  return shrunk->timeout().count();
}

} // namespace

TORCH_LIBRARY(eccl, library) {
  library.def("get_unique_id", get_unique_id);
  library.def("init_backend", init_backend);
  library.def("failed_ranks", failed_ranks);
  library.def("backend_address", backend_address);
  library.def("raise_latest_error", raise_latest_error);
  library.def("shrink_backend", shrink_backend);
  library.def("use_shared_allocator", use_shared_allocator);
  library.def("prepare_for_exit", prepare_for_exit);
  library.def("abort_before_exit", abort_before_exit);
  library.def("check_signals() -> ()"); // extension.py implements it
}

} // namespace eccl
