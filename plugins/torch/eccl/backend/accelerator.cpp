#include "accelerator.h"

#include <ATen/ops/empty.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>

#include <cstring>
#include <map>
#include <mutex>
#include <unordered_map>

namespace eccl {
namespace {

// PyTorch 2.7 has no device-neutral way to a stream's native handle.
template <class TorchStream>
auto native_handle(const TorchStream &torch_stream, int /*preferred*/)
    -> decltype(torch_stream.native_handle()) {
  return torch_stream.native_handle();
}

template <class TorchStream>
void *native_handle(const TorchStream & /*torch_stream*/, long /*fallback*/) {
  TORCH_CHECK_NOT_IMPLEMENTED(false, "this PyTorch gives no native stream handles");
}

// c10 reports that a device lacks a feature only by throwing.
bool succeeds(c10::function_ref<void()> action) {
  try {
    action();
    return true;
  } catch (const c10::Error &) {
    return false;
  }
}

// ---- The adaptor for a device that has none: PyTorch has copied the tensors to the host ----

ecclDeviceFailure_t report_failure(c10::function_ref<void()> action) {
  thread_local std::string text;
  try {
    action();
    return nullptr;
  } catch (const c10::Error &error) {
    text = error.what_without_backtrace();
  } catch (const std::exception &error) {
    text = error.what();
  }
  return text.c_str();
}

ecclDeviceAdaptor_t host_copies_table() {
  ecclDeviceAdaptor_t table{};
  table.version = ECCL_DEVICE_ADAPTOR_VERSION;
  table.open = [](void *native, void **queue) {
    return report_failure(
        [&] { *queue = new c10::Stream(*static_cast<const c10::Stream *>(native)); });
  };
  table.close = [](void *queue) { delete static_cast<c10::Stream *>(queue); };
  table.mark = [](void *queue, void **mark) {
    return report_failure([&] {
      const auto &stream = *static_cast<const c10::Stream *>(queue);
      auto event = std::make_unique<c10::Event>(stream.device_type());
      event->record(stream);
      *mark = event.release();
    });
  };
  table.wait = [](void * /*queue*/, void *mark) {
    const std::unique_ptr<c10::Event> event(static_cast<c10::Event *>(mark));
    return report_failure([&] { event->synchronize(); });
  };
  table.isHostAccessible = [](void *, const void *, size_t) { return 1; };
  // The buffers are on the host, but ECCL_FORCE_STAGING can make the library copy them all the
  // same.
  table.copyToHost = [](void *, const ecclDeviceCopy_t *copies, size_t count) {
    for (const ecclDeviceCopy_t &copy : c10::ArrayRef(copies, count))
      std::memcpy(copy.host, copy.device, copy.bytes);
    return ecclDeviceFailure_t();
  };
  table.copyToDevice = [](void *, const ecclDeviceCopy_t *copies, size_t count) {
    for (const ecclDeviceCopy_t &copy : c10::ArrayRef(copies, count))
      std::memcpy(copy.device, copy.host, copy.bytes);
    return ecclDeviceFailure_t();
  };
  return table;
}

Stream make_device_stream(const std::string &adaptor, void *native,
                          const c10::Stream &torch_stream) {
  const c10::DeviceGuard guard(torch_stream.device());
  // The adaptor finds the context of CUDA's default stream through the calling thread, which has
  // none until its first real CUDA call. The guard makes no such call if the device is current.
  succeeds([&] { c10::Event(torch_stream.device_type()).record(torch_stream); });
  ecclStream_t stream = nullptr;
  check(ecclStreamCreateFromDevice(&stream, adaptor.c_str(), native));
  return {stream, ecclStreamDestroy};
}

c10::Stream pool_stream(const c10::Stream &torch_stream) {
  const c10::impl::VirtualGuardImpl device(torch_stream.device_type());
  c10::Stream pooled = torch_stream;
  succeeds([&] { pooled = device.getStreamFromGlobalPool(torch_stream.device(), true); });
  return pooled;
}

} // namespace

Accelerator::Accelerator(const c10::Stream &torch_stream) {
  const std::string name = c10::DeviceTypeName(torch_stream.device_type(), true);
  const ecclDeviceAdaptor_t *found = nullptr;
  if (succeeds([&] { native_handle(torch_stream, 0); }) &&
      ecclDeviceAdaptorFind(name.c_str(), &found) == ecclSuccess) {
    adaptor_ = name;
    can_hold_ = found->hold != nullptr;
    async_table_ = *found;
  } else {
    has_pinned_memory_ = succeeds([] { at::empty({1}, at::TensorOptions().pinned_memory(true)); });
    async_table_ = host_copies_table();
  }
  // An asynchronous call must neither block its caller nor hold the caller's stream before
  // Work.wait(). So the backend registers a copy of the adaptor whose `hold` does nothing.
  async_table_.hold = [](void *, void **) { return ecclDeviceFailure_t(); };
  async_table_.release = [](void *, void *) { return ecclDeviceFailure_t(); };
  async_adaptor_ = "pytorch-" + name;
  async_table_.name = async_adaptor_.c_str();
  check(ecclDeviceAdaptorRegister(&async_table_));
}

// The library keeps pointers to the adaptor tables, so accelerators are never destroyed.
const Accelerator &Accelerator::of(const c10::Stream &torch_stream) {
  static std::mutex mutex;
  static auto &known = *new std::map<c10::DeviceType, Accelerator>;
  const std::lock_guard lock(mutex);
  return known.try_emplace(torch_stream.device_type(), torch_stream).first->second;
}

Stream Accelerator::make_async_stream(const c10::Stream &torch_stream) const {
  c10::Stream copy = torch_stream;
  return make_device_stream(async_adaptor_, has_adaptor() ? native_handle(torch_stream, 0) : &copy,
                            torch_stream);
}

Stream Accelerator::make_holding_stream(const c10::Stream &torch_stream) const {
  return make_device_stream(adaptor_, native_handle(torch_stream, 0), torch_stream);
}

c10::Stream current_stream(c10::Device device) {
  return c10::impl::VirtualGuardImpl(device.type()).getStream(device);
}

c10::Stream side_stream(const c10::Stream &torch_stream) {
  static std::mutex mutex;
  static auto &known = *new std::unordered_map<c10::Stream, c10::Stream>;
  const std::lock_guard lock(mutex);
  return known.try_emplace(torch_stream, pool_stream(torch_stream)).first->second;
}

void run_on_pool_stream(const c10::Stream &torch_stream, c10::function_ref<void()> task) {
  const c10::Stream stream = pool_stream(torch_stream);
  const c10::StreamGuard guard(stream);
  task();
  stream.synchronize();
}

} // namespace eccl
