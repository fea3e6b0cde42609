// The capabilities of one type of device, found through c10 and the library's adaptors alone.
// Operation, Batch and DeviceStreams use it for tensors that are not on the CPU.
//
// If the library has an adaptor with the device's name, the library gets the tensors' own memory.
// Otherwise PyTorch copies the tensors to the host, and the library gets the copies.
//
// An Accelerator never changes, and any thread may call these functions.
#pragma once

#include "handles.h"

#include <c10/core/Stream.h>
#include <c10/util/FunctionRef.h>
#include <eccl_device.h>

#include <string>

namespace eccl {

class Accelerator {
public:
  static const Accelerator &of(const c10::Stream &torch_stream);

  bool has_adaptor() const {
    return !adaptor_.empty();
  }
  bool can_hold() const {
    return can_hold_;
  }
  bool has_pinned_memory() const {
    return has_pinned_memory_;
  }

  // Returns a library stream whose calls start after the work on `torch_stream`. The calls block
  // neither the caller nor `torch_stream`.
  Stream make_async_stream(const c10::Stream &torch_stream) const;
  // Returns a library stream that holds `torch_stream` while it waits for an event. It requires
  // can_hold().
  Stream make_holding_stream(const c10::Stream &torch_stream) const;

  explicit Accelerator(const c10::Stream &torch_stream);

private:
  std::string adaptor_, async_adaptor_;
  ecclDeviceAdaptor_t async_table_{};
  bool can_hold_ = false, has_pinned_memory_ = false;
};

c10::Stream current_stream(c10::Device device);

// Returns another stream of the device, or `torch_stream` if the device has no other. The result is
// the same for the same `torch_stream`, because the library pins memory for each stream.
c10::Stream side_stream(const c10::Stream &torch_stream);

// Runs `task` on a stream from PyTorch's pool, so that its device work does not queue behind
// `torch_stream`, and waits for that work.
void run_on_pool_stream(const c10::Stream &torch_stream, c10::function_ref<void()> task);

} // namespace eccl
