// What callbacks.py calls, through ctypes: these run for every future, so they must be cheap and
// unseen by dispatch modes and tracers, which operators are not.
#pragma once

#include "batch.h"

namespace eccl {

// Tells Python that the future which this thread is about to get is that of `batch`.
void record_future(const Batch &batch, std::optional<c10::Device> device);

} // namespace eccl
