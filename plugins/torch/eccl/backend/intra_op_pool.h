// Lets the library run long blocking calls on PyTorch's intra-op threads, which are idle while the
// caller waits. Communicator uses it for each new communicator. Each thread has its own state.
#pragma once

#include <eccl.h>

namespace eccl {

// Asks for as many threads as the pool has now, unless ECCL_THREADS gives the number.
void lend_intra_op_pool(ecclConfig_t &config);

} // namespace eccl
