// A PrivateUse1 device, as small as PyTorch allows. The host faults if it touches the device's
// memory, freed memory is overwritten at once, and copies run late, so that mistakes show.
#include "queue.h"

#include <ATen/EmptyTensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <ATen/native/CPUFallback.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/view_native.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <eccl_device.h>
#include <sys/mman.h>
#include <torch/library.h>

#include <array>
#include <atomic>
#include <cstring>

namespace toy {
namespace {

using at::Tensor;
const c10::Device the_device(c10::kPrivateUse1, 0);
const c10::DispatchKeySet keys(c10::DispatchKey::PrivateUse1);

// ---- Memory ----
// Device addresses are in an unreadable range. Their bytes are stored in the range below it.

constexpr size_t memory_bytes = size_t{8} << 30, block_header = 64;

char *on_host(const void *address) {
  return const_cast<char *>(static_cast<const char *>(address)) - memory_bytes;
}

char *reserve_memory() {
  auto *both = static_cast<char *>(mmap(nullptr, 2 * memory_bytes, PROT_NONE,
                                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  TORCH_CHECK(both != MAP_FAILED && mprotect(both, memory_bytes, PROT_READ | PROT_WRITE) == 0);
  return both + memory_bytes;
}

struct Allocator : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    const size_t start = used.fetch_add((bytes / block_header + 2) * block_header);
    TORCH_CHECK(start + block_header + bytes < memory_bytes, "the toy device is full");
    std::memcpy(on_host(base + start), &bytes, sizeof bytes);
    char *block = base + start + block_header;
    return {block, block, spoil, the_device};
  }

  static void spoil(void *block) {
    size_t bytes = 0;
    std::memcpy(&bytes, on_host(block) - block_header, sizeof bytes);
    std::memset(on_host(block), 0xff, bytes);
  }

  void copy_data(void *target, const void *source, size_t bytes) const override {
    std::memcpy(on_host(target), on_host(source), bytes);
  }

  char *base = reserve_memory();
  std::atomic<size_t> used = 0;
};

Allocator &allocator = *new Allocator;

// ---- Streams and events ----

constexpr c10::StreamId pool_stream = 1;
std::array<Queue, 4> &queues = *new std::array<Queue, 4>;
thread_local c10::StreamId current_stream = 0;

c10::Stream stream_of(c10::StreamId id) {
  return c10::Stream(c10::Stream::UNSAFE, the_device, id);
}

struct Guard : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override {
    return c10::kPrivateUse1;
  }
  c10::DeviceIndex deviceCount() const noexcept override {
    return 1;
  }
  void setDevice(c10::Device /*device*/) const override {}
  void uncheckedSetDevice(c10::Device /*device*/) const noexcept override {}
  c10::Device exchangeDevice(c10::Device /*device*/) const override {
    return the_device;
  }
  c10::Device getDevice() const override {
    return the_device;
  }
  c10::Stream getStream(c10::Device /*device*/) const noexcept override {
    return stream_of(current_stream);
  }
  c10::Stream getDefaultStream(c10::Device /*device*/) const override {
    return stream_of(0);
  }
  c10::Stream getStreamFromGlobalPool(c10::Device /*device*/, bool /*urgent*/) const override {
    return stream_of(pool_stream);
  }
  c10::Stream getNewStream(c10::Device /*device*/, int /*priority*/) const override {
    static std::atomic<c10::StreamId> made = 0;
    return stream_of(pool_stream + 1 + made++ % 2);
  }
  c10::Stream exchangeStream(c10::Stream stream) const noexcept override {
    return stream_of(std::exchange(current_stream, stream.id()));
  }
  // PyTorch 2.7 lacks this method, so it cannot be marked "override".
  void *getStreamNativeHandle(const c10::Stream stream) const {
    return &queues.at(stream.id());
  }
  void synchronizeStream(const c10::Stream &stream) const override {
    queues.at(stream.id()).mark().wait();
  }

  void record(void **event, const c10::Stream &stream, c10::DeviceIndex index,
              c10::EventFlag /*flag*/) const override {
    destroyEvent(*event, index);
    *event = new Mark(queues.at(stream.id()).mark());
  }
  void block(void *event, const c10::Stream &stream) const override {
    queues.at(stream.id()).wait_for(*static_cast<Mark *>(event));
  }
  bool queryEvent(void *event) const override {
    return static_cast<Mark *>(event)->wait_for(std::chrono::seconds(0)) ==
           std::future_status::ready;
  }
  void synchronizeEvent(void *event) const override {
    static_cast<Mark *>(event)->wait();
  }
  void destroyEvent(void *event, c10::DeviceIndex /*index*/) const noexcept override {
    delete static_cast<Mark *>(event);
  }
};

struct Hooks : at::PrivateUse1HooksInterface {
  bool isBuilt() const override {
    return true;
  }
  bool isAvailable() const override {
    return true;
  }
  bool hasPrimaryContext(c10::DeviceIndex /*index*/) const override {
    return true;
  }
  c10::Allocator *getPinnedMemoryAllocator() const override {
    TORCH_CHECK(pins_memory, "this toy device has no pinned memory");
    return c10::GetDefaultCPUAllocator();
  }

  bool pins_memory = true;
};

Hooks &hooks = *new Hooks;

// ---- Operators. All but these run on the CPU. ----

Tensor empty(c10::IntArrayRef sizes, std::optional<at::ScalarType> dtype,
             std::optional<at::Layout> /*layout*/, std::optional<at::Device> /*device*/,
             std::optional<bool> /*pins*/, std::optional<at::MemoryFormat> format) {
  return at::detail::empty_generic(sizes, &allocator, keys, c10::dtype_or_default(dtype), format);
}

Tensor empty_strided(c10::IntArrayRef sizes, c10::IntArrayRef strides,
                     std::optional<at::ScalarType> dtype, std::optional<at::Layout> /*layout*/,
                     std::optional<at::Device> /*device*/, std::optional<bool> /*pins*/) {
  return at::detail::empty_strided_generic(sizes, strides, &allocator, keys,
                                           c10::dtype_or_default(dtype));
}

// The result keeps the memory alive, but not the Python object, whose destruction needs the GIL.
Tensor seen_from_host(const Tensor &tensor) {
  void *data = tensor.is_cpu() ? tensor.data_ptr() : on_host(tensor.data_ptr());
  return at::from_blob(
      data, tensor.sizes(), tensor.strides(), [storage = tensor.storage()](void *) {},
      tensor.options().device(at::kCPU));
}

Tensor copy_from(const Tensor &source, const Tensor &target, bool non_blocking) {
  Queue &queue = queues.at(current_stream);
  if (target.numel() > 0)
    queue.push([from = seen_from_host(source), to = seen_from_host(target)] {
      const c10::InferenceMode anything_may_be_written;
      to.copy_(from);
    });
  if (!non_blocking && (source.is_cpu() || target.is_cpu()))
    queue.mark().wait();
  return target;
}

Tensor copy_from_and_resize(const Tensor &source, const Tensor &target) {
  if (target.sizes() != source.sizes()) {
    const Tensor resized = empty(source.sizes(), target.scalar_type(), {}, {}, {}, {});
    target.unsafeGetTensorImpl()->set_storage_keep_dtype(resized.storage());
    target.unsafeGetTensorImpl()->set_sizes_and_strides(resized.sizes(), resized.strides(), 0);
  }
  return copy_from(source, target, false);
}

void run_on_cpu(const c10::OperatorHandle &operation, torch::jit::Stack *stack) {
  at::native::cpu_fallback(operation, stack);
}

// ---- The adaptor for ECCL, whose queue is a Queue ----

using Latch = std::promise<void>;

void offer_adaptor(bool holds) {
  static ecclDeviceAdaptor_t table{};
  table.version = ECCL_DEVICE_ADAPTOR_VERSION;
  table.name = "toy";
  table.open = [](void *native, void **queue) {
    *queue = native;
    return ecclDeviceFailure_t();
  };
  table.close = [](void *) {};
  table.mark = [](void *queue, void **mark) {
    *mark = new Mark(static_cast<Queue *>(queue)->mark());
    return ecclDeviceFailure_t();
  };
  table.wait = [](void *, void *mark) {
    std::unique_ptr<Mark>(static_cast<Mark *>(mark))->wait();
    return ecclDeviceFailure_t();
  };
  table.copyToHost = [](void *, const ecclDeviceCopy_t *copies, size_t count) {
    for (const ecclDeviceCopy_t &copy : c10::ArrayRef(copies, count))
      std::memcpy(copy.host, on_host(copy.device), copy.bytes);
    return ecclDeviceFailure_t();
  };
  table.copyToDevice = [](void *, const ecclDeviceCopy_t *copies, size_t count) {
    for (const ecclDeviceCopy_t &copy : c10::ArrayRef(copies, count))
      std::memcpy(on_host(copy.device), copy.host, copy.bytes);
    return ecclDeviceFailure_t();
  };
  if (holds) {
    table.hold = [](void *queue, void **hold) {
      auto *latch = new Latch;
      static_cast<Queue *>(queue)->wait_for(latch->get_future());
      *hold = latch;
      return ecclDeviceFailure_t();
    };
    table.release = [](void *, void *hold) {
      std::unique_ptr<Latch>(static_cast<Latch *>(hold))->set_value();
      return ecclDeviceFailure_t();
    };
  }
  TORCH_CHECK(ecclDeviceAdaptorRegister(&table) == ecclSuccess, ecclGetLastError(nullptr));
}

// ---- For the tests ----

Latch pause_latch;

void pause_stream() {
  pause_latch = Latch();
  queues.at(current_stream).wait_for(pause_latch.get_future());
}

} // namespace

TORCH_LIBRARY(toy, library) {
  c10::impl::DeviceGuardImplRegistrar(c10::kPrivateUse1, new Guard);
  c10::SetAllocator(c10::kPrivateUse1, &allocator);
  at::RegisterPrivateUse1HooksInterface(&hooks);
  library.def("offer_adaptor", offer_adaptor);
  library.def("refuse_to_pin", [] { hooks.pins_memory = false; });
  library.def("pause", pause_stream);
  library.def("resume", [] { pause_latch.set_value(); });
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  library.impl("empty.memory_format", empty);
  library.impl("empty_strided", empty_strided);
  library.impl("_copy_from", copy_from);
  library.impl("_copy_from_and_resize", copy_from_and_resize);
  library.impl("as_strided", at::native::as_strided_tensorimpl);
  library.impl("view", at::native::view);
  library.impl("_reshape_alias", at::native::_reshape_alias);
}

TORCH_LIBRARY_IMPL(_, PrivateUse1, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<&run_on_cpu>());
}

// PyTorch 2.7 leaves this to the vendor, and c10d's operators need it.
TORCH_LIBRARY_IMPL(_, AutogradPrivateUse1, library) {
  if (!c10::Dispatcher::singleton().hasBackendFallbackForDispatchKey(
          c10::DispatchKey::AutogradPrivateUse1))
    library.fallback(torch::CppFunction::makeFallthrough());
}

} // namespace toy
