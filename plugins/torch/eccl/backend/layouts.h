// Lets a long all-reduce, reduce or broadcast use a transposed or channels_last tensor where it
// lies. That is right only if the elements lie in the same order on all ranks. So before each long
// call of those kinds, every rank announces its layout (see ecclAnnounce).
//
// A rank with a contiguous tensor acts alike whatever the others announce, so it issues the call
// without waiting to hear them. These functions keep no state.
#pragma once

#include "operation.h"

namespace eccl {

// Sets the operation's announcement if the call is long.
void announce_if_long(Operation &operation, const Announcement &call, size_t bytes);
// Announces that this rank's elements are in their logical order.
ecclResult_t announce_contiguous(const Announcement &call, Communicator::Handle &handle,
                                 ecclStream_t stream);

// Whether add_permuted may be used for the tensor.
bool is_long_and_permuted(const Operation &operation, const at::Tensor &tensor);
// Announces the tensor's layout. `add` then adds the call on the tensor's memory as it lies if all
// ranks agree, and on the tensor itself if they do not.
void add_permuted(Operation &operation, const at::Tensor &tensor,
                  const std::shared_ptr<Communicator> &communicator,
                  const std::function<void(Operation &, const at::Tensor &)> &add);

} // namespace eccl
