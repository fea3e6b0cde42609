// A long all-reduce, reduce or broadcast can use a transposed or channels_last tensor where it
// lies, but only if the elements lie in the same order on all ranks. So before each long call of
// those kinds, every rank announces its layout (see ecclAnnounce).
//
// A rank with a contiguous tensor acts alike whatever the others announce, so it issues the call
// without waiting to hear them. permuted.h serves the other ranks. These functions keep no state.
#pragma once

#include "operation.h"

namespace eccl {

// The layout of a tensor that is contiguous, or is copied to a temporary that is.
inline constexpr uint64_t logical_order = 0;

// From this length on an announcement adds a few percent to a call, where two copies would multiply
// its time. Between hosts it costs a round trip, and the copies matter less.
inline bool is_announced(const Operation &operation, size_t bytes) {
  return bytes >= (operation.is_on_one_host ? 256 << 10 : 8 << 20);
}

inline void announce_if_long(Operation &operation, const char *name, const Buffer &buffer,
                             ecclRedOp_t op, int root) {
  if (is_announced(operation, buffer.bytes()))
    operation.announcement = {name, buffer.count, buffer.type, op, root};
}

inline ecclResult_t announce(const Announcement &call, const uint64_t *own, uint64_t *all,
                             ecclComm_t comm, ecclStream_t stream) {
  return ecclAnnounce(own, all, call.name, call.count, call.type, call.op, call.root, comm, stream);
}

} // namespace eccl
