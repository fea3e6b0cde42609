// The C function through which eccl.all_reduce reaches the backend without PyTorch's dispatcher.
// The only state here is thread-local.
#pragma once

namespace eccl {

// Throws the error of this thread's latest call. As an operator, it has PyTorch translate the error
// for Python.
void raise_latest_error();

} // namespace eccl
