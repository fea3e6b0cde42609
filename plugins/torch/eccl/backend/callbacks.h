// The sequencer's entry points for callbacks.py, which calls them directly. They run for
// every future, so they must be cheap, and invisible to dispatch modes and tracers. PyTorch's
// operators are neither. The only state here is thread-local.
#pragma once

#include "batch.h"

namespace eccl {

// Work::getFuture calls this to tell Python that the future it returns belongs to `batch`.
void record_future(const Batch &batch, std::optional<c10::Device> device);

} // namespace eccl
