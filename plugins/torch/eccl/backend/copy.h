// Copies between tensors and their temporaries, for prologues and epilogues. It keeps no state.
#pragma once

#include <ATen/core/Tensor.h>

namespace eccl {

// Copies without telling autograd, as all of c10d does when it writes to tensors.
void overwrite(const at::Tensor &target, const at::Tensor &source, bool may_be_queued = false);

} // namespace eccl
