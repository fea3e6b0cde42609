// Makes the library calls of operations. Batch issues them on a stream, and a blocking call that
// has nothing to wait for runs on its own thread, without a batch. These functions keep no state.
#pragma once

#include "operation.h"

namespace eccl {

// Starts the operations together. A null stream makes them block.
ecclResult_t issue(c10::ArrayRef<Operation> operations, Communicator &communicator,
                   Communicator::Handle &handle, ecclStream_t stream);

// The operations will not be issued, so this keeps the peers from matching their calls with this
// rank's next calls. If the collectives are next in order, a placeholder replaces them. In every
// other case the communicator of each call is revoked.
void skip(c10::ArrayRef<Operation> operations, Communicator::Handle &handle, bool is_next_in_order);

// Whether the library could run a blocking CPU operation now, without a stream.
bool may_run_inline(const Operation &operation, Communicator::Handle &handle);
// Runs such an operation to its end, and throws its error.
void run_inline(Operation &operation, Communicator &communicator, Communicator::Handle &handle);

} // namespace eccl
