// Addresses the communicator of this rank and one peer.
#pragma once

#include "handles.h"

namespace eccl {

// The place of `member` in its pair with `other`. Both are ranks of the group.
inline int rank_in_pair(int member, int other) {
  return member > other ? 1 : 0;
}

// Sets the timeout each time: a pair would keep the one that its parent had when it was first used.
inline ecclResult_t find_pair(ecclComm_t parent, int peer, Milliseconds timeout, ecclComm_t *pair) {
  if (const ecclResult_t result = ecclCommPair(parent, peer, pair))
    return result;
  return ecclCommSetTimeout(*pair, to_timeout_ms(timeout));
}

} // namespace eccl
