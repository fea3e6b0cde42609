#include "blocking_hint.h"

#include "python_api.h"

namespace eccl {
namespace {

thread_local struct {
  const void *tensor;
  bool needs_work;
} hint;

} // namespace

Scheduler::Wait take_blocking_hint(const at::Tensor &tensor) {
  if (hint.tensor != tensor.unsafeGetTensorImpl())
    return Scheduler::Wait::later;
  hint.tensor = nullptr;
  return hint.needs_work ? Scheduler::Wait::with_work : Scheduler::Wait::without_work;
}

// The arguments are the address of a TensorImpl, or 0 to withdraw the hint, and whether the caller
// needs a Work. Returns whether the previous hint was still unused.
FAST_FUNCTION(hint_blocking) {
  const bool is_unused = hint.tensor != nullptr;
  hint = {PyLong_AsVoidPtr(arguments[0]), PyLong_AsVoidPtr(arguments[1]) != nullptr};
  return PyLong_FromLong(is_unused ? 1 : 0);
}

} // namespace eccl
