// What the sequencer needs of a batch: which calls it must not overtake, and how to start it.
// Batch is the only implementation. This interface keeps the sequencer from depending on it.
//
// `info_` belongs to the thread that fills the batch. Once the batch is submitted, any thread may
// read it, and only `torch_stream` changes, once, just before a batch is deferred.
#pragma once

#include "access.h"
#include "communicator.h"

namespace eccl {

// Values of a peer, beside the ranks. A batch issues its operations in ascending order of peer.
constexpr int all_ranks = INT_MIN, any_rank = INT_MAX;
// The tag of a collective, whether it is the group's or a pair's.
constexpr int no_tag = -1;

struct BatchInfo {
  // The library matches a group's calls on one channel in the order in which they are issued.
  struct Channel {
    int peer, tag;
    bool receives;
  };

  Communicator *group = nullptr;
  std::optional<c10::Stream> torch_stream; // empty for CPU tensors
  Accesses accesses;
  c10::SmallVector<Channel, 1> channels;
  bool has_collectives = false;           // over the whole group
  bool has_p2p = false;                   // sends, receives, or collectives of a pair
  bool is_ordered_with_callbacks = false; // true if it has collectives of either kind
  bool is_barrier = false, must_complete = false, has_prologues = false, has_epilogues = false;
};

class SequencedBatch {
public:
  // Whether a watch counts as waiting for the batch, which starts a send's or receive's timeout.
  enum class Waiting { no, yes };

  uint64_t number() const {
    return number_;
  }
  const BatchInfo &info() const {
    return info_;
  }

  // Makes the task queue finish the batch when the library is done with it, so that the batch
  // finishes even if no thread waits for it.
  virtual void watch(Waiting waiting) = 0;
  // `input_error` is set if an earlier call failed to produce the data that this batch reads.
  virtual void start_deferred(const std::exception_ptr &input_error) = 0;
  virtual void fail_deferred(const std::exception_ptr &error) = 0;

protected:
  explicit SequencedBatch(uint64_t number) : number_(number) {}
  ~SequencedBatch() = default;

  const uint64_t number_;
  BatchInfo info_;
};

using BatchPointer = std::shared_ptr<SequencedBatch>;
using Batches = std::vector<BatchPointer>;

} // namespace eccl
