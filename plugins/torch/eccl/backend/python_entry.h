// The entry points for blocking.py: eccl.all_reduce, and the hint that a send or receive blocks.
// The only state here is thread-local.
#pragma once

#include <ATen/core/Tensor.h>

namespace eccl {

// Throws the error of this thread's latest eccl.all_reduce. As an operator, it has PyTorch
// translate the error for Python.
void raise_latest_error();

// Whether this thread is in dist.send or dist.recv with that tensor. It returns true only once.
bool take_blocking_hint(const at::Tensor &tensor);

} // namespace eccl
