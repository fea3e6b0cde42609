#include "direct_all_reduce.h"

#include "backend.h"
#include "python_api.h"

#include <ATen/PythonTorchFunctionTLS.h>
#include <ATen/record_function.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

namespace eccl {
namespace {

// blocking.py has the same values.
enum Outcome { summed, needs_dispatcher, failed };

thread_local std::exception_ptr latest_error;

// Whether dist.all_reduce would pass the tensor as it is to the CPU's backend, unobserved.
bool is_plain(const at::Tensor &tensor) {
  using Key = c10::DispatchKey;
  constexpr c10::DispatchKeySet plain(
      {Key::CPU, Key::BackendSelect, Key::ADInplaceOrView, Key::AutogradCPU, Key::AutocastCPU});
  const c10::DispatchKeySet keys =
      tensor.key_set() | c10::impl::tls_local_dispatch_key_set().included_;
  return plain.has_all(keys) && !tensor.is_complex() && !tensor.requires_grad() &&
         !at::hasCallbacks() && !at::impl::torch_function_mode_enabled();
}

} // namespace

void raise_latest_error() {
  raise_if(std::exchange(latest_error, nullptr));
}

// The arguments are the addresses of a TensorImpl and of a Backend.
FAST_FUNCTION(all_reduce) {
  // The first and last references to a tensor may need the GIL, so this one spans the release.
  const at::Tensor tensor(
      c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>::reclaim_copy(
          static_cast<c10::TensorImpl *>(PyLong_AsVoidPtr(arguments[0]))));
  auto *backend = static_cast<c10d::Backend *>(PyLong_AsVoidPtr(arguments[1]));
  if (!is_plain(tensor))
    return PyLong_FromLong(needs_dispatcher);
  Outcome outcome = summed;
  void *const thread = PyEval_SaveThread();
  try {
    sum_in_place(*backend, tensor);
  } catch (const std::exception &) {
    latest_error = std::current_exception();
    outcome = failed;
  }
  PyEval_RestoreThread(thread);
  return PyLong_FromLong(outcome);
}

} // namespace eccl
