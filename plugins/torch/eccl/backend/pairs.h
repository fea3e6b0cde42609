// Finds the pair communicator of this rank and one peer (see ecclCommPair), on which batches issue
// their point-to-point calls. These functions keep no state.
#pragma once

#include "handles.h"

namespace eccl {

// Returns the rank of `member` in its pair with `other`. Both arguments are ranks of the group.
inline int rank_in_pair(int member, int other) {
  return member > other ? 1 : 0;
}

// This sets the timeout on every call. A pair would otherwise keep the timeout that its parent had
// when the pair was first used.
inline ecclResult_t find_pair(ecclComm_t parent, int peer, Milliseconds timeout, ecclComm_t *pair) {
  if (const ecclResult_t result = ecclCommPair(parent, peer, pair))
    return result;
  return ecclCommSetTimeout(*pair, to_timeout_ms(timeout));
}

} // namespace eccl
