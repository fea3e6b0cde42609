// The functions that the Python package calls, as torch.ops.eccl. Unlike a Python extension,
// operators need neither Python's headers nor a pybind11 that matches PyTorch's.
#include "backend.h"
#include "direct_all_reduce.h"
#include "process_exit.h"
#include "profiler_event.h"
#include "shared_memory.h"

#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>
#include <torch/library.h>

namespace eccl {
namespace {

using Group = c10::intrusive_ptr<c10d::ProcessGroup>;

std::vector<int64_t> make_unique_id(const std::string &interfaces) {
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  config.interfaces = interfaces.empty() ? nullptr : interfaces.c_str();
  ecclUniqueId id;
  check(ecclGetUniqueIdConfig(&id, &config));
  const auto *bytes = reinterpret_cast<const uint8_t *>(id.internal);
  return {bytes, bytes + sizeof id};
}

template <class T> auto store_of(T &group, int /*preferred*/) -> decltype(group.getStore()) {
  return group.getStore();
}

// PyTorch 2.7 gives out no group's store.
template <class T> StorePointer store_of(T & /*group*/, long /*fallback*/) {
  return nullptr;
}

// An operator can neither take nor return a backend or a store, so a process group carries them.
void init_backend(const Group &empty_group, at::IntArrayRef id, int64_t timeout_ms,
                  const std::string &name, const std::string &interfaces, bool deterministic,
                  int64_t quantize_bits, bool replaces_gloo, bool is_reconfigurable) {
  const Communicator::Settings settings{name, interfaces, deterministic,
                                        static_cast<int>(quantize_bits)};
  const int rank = empty_group->getRank();
  const int size = empty_group->getSize();
  const Milliseconds timeout(timeout_ms);
  const auto communicator =
      is_reconfigurable ? Communicator::unconnected(rank, size, timeout, settings)
                        : Communicator::join(to_unique_id(id), rank, size, timeout, settings);
  empty_group->setBackend(
      c10::kCPU, c10d::ProcessGroup::CUSTOM,
      make_backend(communicator, {replaces_gloo, is_reconfigurable}, store_of(*empty_group, 0)));
}

Lifecycle &backend_in(c10d::ProcessGroup &group) {
  // With ECCL_REPLACE_GLOO, "cpu:eccl,cuda:gloo" has two, of which the second is all but idle.
  std::vector<c10::Device> devices = group.getDeviceTypes();
  std::partition(devices.begin(), devices.end(), std::mem_fn(&c10::Device::is_cpu));
  for (const c10::Device &device : devices)
    if (auto *backend = dynamic_cast<Lifecycle *>(group.getBackend(device.type()).get()))
      return *backend;
  std::rethrow_exception(make_error("this process group has no ECCL backend, or "
                                    "TORCH_DISTRIBUTED_DEBUG=DETAIL hides it"));
}

int64_t get_timeout(const Group &group) {
  return backend_in(*group).communicator()->timeout().count();
}

void set_timeout(const Group &group, int64_t timeout_ms) {
  backend_in(*group).setTimeout(Milliseconds(timeout_ms));
}

std::vector<int64_t> failed_ranks(const Group &group) {
  const std::vector<int> ranks = backend_in(*group).communicator()->failed_ranks();
  return {ranks.begin(), ranks.end()};
}

// Returns the address of the group's backend for CPU tensors, or 0 if that is not ECCL's.
int64_t backend_address(const Group &group) {
  const std::vector<c10::Device> devices = group->getDeviceTypes();
  if (std::none_of(devices.begin(), devices.end(), std::mem_fn(&c10::Device::is_cpu)))
    return 0;
  const BackendPointer backend = group->getBackend(c10::kCPU);
  return dynamic_cast<Lifecycle *>(backend.get()) != nullptr
             ? reinterpret_cast<intptr_t>(backend.get())
             : 0;
}

void shrink(const Group &empty_group, const Group &group, at::IntArrayRef excluded, bool force) {
  const int flags = ECCL_SHRINK_ABORT | (force ? ECCL_SHRINK_FORCE : 0);
  empty_group->setBackend(c10::kCPU, c10d::ProcessGroup::CUSTOM,
                          backend_in(*group).shrink(excluded.vec(), flags, nullptr));
}

} // namespace

TORCH_LIBRARY(eccl, library) {
  library.def("make_unique_id", make_unique_id);
  library.def("init_backend", init_backend);
  library.def("failed_ranks", failed_ranks);
  library.def("backend_address", backend_address);
  library.def("raise_latest_error", raise_latest_error);
  library.def("shrink", shrink);
  library.def("get_timeout", get_timeout);
  library.def("set_timeout", set_timeout);
  library.def("set_attaching_recorder", set_attaching_recorder);
  library.def("end_profiler_events", end_profiler_events);
  library.def("use_shared_allocator", use_shared_allocator);
  library.def("prepare_for_exit", prepare_for_exit);
  library.def("abort_before_exit", abort_before_exit);
  // The Python package implements these.
  library.def("check_signals() -> ()");
  library.def("broadcast_id(__torch__.torch.classes.c10d.ProcessGroup carrier, int rank, int size, "
              "int timeout_ms, str interfaces) -> int[]");
  library.def("add_gloo(__torch__.torch.classes.c10d.ProcessGroup carrier, int rank, int size, "
              "int timeout_ms) -> ()");
}

} // namespace eccl
