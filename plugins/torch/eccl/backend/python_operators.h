// Calls the operators that the Python package implements. PyTorch's dispatcher takes the GIL and
// translates an exception.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

namespace eccl {

inline torch::jit::Stack call_python(const char *name, torch::jit::Stack arguments) {
  c10::Dispatcher::singleton().findSchemaOrThrow(name, "").callBoxedForDispatchKey(
      c10::DispatchKey::CPU, arguments);
  return arguments;
}

} // namespace eccl
