#include "blocking_hint.h"

#include "python_api.h"

namespace eccl {
namespace {

thread_local const void *blocking_tensor = nullptr;

} // namespace

bool take_blocking_hint(const at::Tensor &tensor) {
  return std::exchange(blocking_tensor, nullptr) == tensor.unsafeGetTensorImpl();
}

// The argument is the address of a TensorImpl, or 0 to withdraw the hint.
FAST_FUNCTION(hint_blocking) {
  blocking_tensor = PyLong_AsVoidPtr(arguments[0]);
  return PyLong_FromLong(0);
}

} // namespace eccl
