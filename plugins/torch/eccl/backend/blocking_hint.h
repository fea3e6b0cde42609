// Receives blocking.py's hint that a send or receive is a blocking one, which c10d does not say.
// The only state here is thread-local.
#pragma once

#include <ATen/core/Tensor.h>

namespace eccl {

// Whether this thread is in dist.send or dist.recv with that tensor. It returns true only once.
bool take_blocking_hint(const at::Tensor &tensor);

} // namespace eccl
