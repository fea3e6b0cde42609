// Allocates CPU tensors in memory that peers on the same host can map, for eccl.shared_memory().
// The switch is thread-local, and the set of shared blocks has its own mutex.
#pragma once

namespace eccl {

// Chooses whether the CPU tensors that this thread creates come from ecclMemAlloc.
void use_shared_allocator(bool enable);

} // namespace eccl
