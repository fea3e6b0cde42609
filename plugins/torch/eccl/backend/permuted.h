// Makes an in-place collective on a long tensor that is dense but not contiguous, without a copy if
// all ranks announce the same layout (see announcement.h). These functions keep no state.
#pragma once

#include "operation.h"

namespace eccl {

// Whether add_permuted may be used for the tensor.
bool is_long_and_permuted(const Operation &operation, const at::Tensor &tensor);
// Announces the tensor's layout. `add` then adds the call on the tensor's memory as it lies if all
// ranks agree, and on the tensor itself if they do not.
void add_permuted(Operation &operation, const at::Tensor &tensor,
                  const std::shared_ptr<Communicator> &communicator,
                  const std::function<void(Operation &, const at::Tensor &)> &add);

} // namespace eccl
