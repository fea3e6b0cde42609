// What one type of device can do, found out through c10 and the library's adaptors alone.
//
// With an adaptor of the device's name, the library gets the tensors' own memory and can hold the
// device's streams. Without one it gets copies on the host, which PyTorch makes.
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

  // Its calls start after the work that is on `queue`, and hold nothing back.
  Stream make_async_stream(const c10::Stream &torch_stream) const;
  // What it waits for, `queue` waits for. Needs can_hold().
  Stream make_holding_stream(const c10::Stream &torch_stream) const;

  explicit Accelerator(const c10::Stream &torch_stream);

private:
  std::string adaptor_, async_adaptor_;
  ecclDeviceAdaptor_t async_table_{};
  bool can_hold_ = false, has_pinned_memory_ = false;
};

c10::Stream current_stream(c10::Device device);

// Another stream of the device, if it has one. It is the same for the same `queue`, since the
// library pins memory for each stream that it follows.
c10::Stream side_stream(const c10::Stream &torch_stream);

// Runs `task` on a stream that waits for nothing, if the device has one, and waits for its work.
void run_on_pool_stream(const c10::Stream &torch_stream, c10::function_ref<void()> task);

} // namespace eccl
