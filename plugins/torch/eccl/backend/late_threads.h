// Keeps a thread that outlives Python from crashing the process. Its state is thread-local.
//
// Once it is finalising, an older Python, such as 3.11, ends any other thread that asks for the GIL
// with pthread_exit. That unwinds the stack through PyTorch's destructors, which call
// std::terminate or release a GIL that the thread does not hold. It happens to a daemon thread
// whose receive fails because the peer exits first, and to a callback that is still running. Here
// such threads sleep until the process ends, as they do in newer Pythons.
#pragma once

namespace eccl {

// A thread sets this when it waits for a call or runs a task. Other threads are left alone, because
// the libraries that own them may join them at exit.
inline thread_local bool may_outlive_python = false;

// The thread that is about to finalise Python calls this.
void suspend_late_threads();

} // namespace eccl
