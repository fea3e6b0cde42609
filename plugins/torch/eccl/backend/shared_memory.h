// CPU tensors in memory that peers on the host can map.
#pragma once

namespace eccl {

// Says whether the CPU tensors that this thread creates come from ecclMemAlloc.
void use_shared_allocator(bool enable);

} // namespace eccl
