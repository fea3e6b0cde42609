// Describes the memory that a call reads and writes, and finds the calls that conflict over it.
// Operation records the accesses, and the sequencer orders calls by them.
//
// Nothing here locks. The sequencer's index belongs to the sequencer's mutex, and the index of a
// coalesced batch belongs to the thread that fills the batch.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/FunctionRef.h>
#include <c10/util/SmallVector.h>

#include <map>

namespace eccl {

class SequencedBatch;

// The exact bytes of a tensor's elements, so that two columns of a matrix do not overlap.
struct Region {
  struct Dimension {
    int64_t stride, last_index; // the stride is in bytes
  };

  explicit Region(const at::Tensor &tensor);

  bool overlaps(const Region &other) const;
  // This test is conservative: it may return false for a region that is covered.
  bool covers(const Region &other) const;

  c10::Device device = c10::kCPU;
  int64_t begin = 0, end = 0;
  c10::SmallVector<Dimension, 0> dimensions; // empty if the region has no gaps
};

enum class Write {
  none,
  direct,    // the library writes the region while the call runs
  copy_back, // an epilogue copies a temporary to the region after the call
};

struct Access {
  Region region;
  bool reads;
  Write write;

  bool writes() const {
    return write != Write::none;
  }
  bool conflicts_with(const Access &other) const {
    return (writes() || other.writes()) && region.overlaps(other.region);
  }
};

using Accesses = c10::SmallVector<Access, 1>;

// Holds the accesses of many calls, sorted by address.
class AccessIndex {
public:
  using Owner = std::shared_ptr<SequencedBatch>;
  using Visit = c10::function_ref<void(const Access &, const Owner &)>;

  void insert(const Access &access, const Owner &owner = nullptr);
  void erase(const Access &access, const SequencedBatch &owner);
  // Removes the accesses within `region`. That keeps the index short when many calls are queued on
  // one tensor.
  void erase_covered_by(const Region &region);

  void for_each_conflict(const Access &access, Visit visit) const;
  bool has_conflict(const Access &access) const;
  bool empty() const {
    return reads_.items.empty() && writes_.items.empty();
  }

private:
  struct Item {
    Access access;
    Owner owner;
  };
  struct Table {
    std::multimap<std::pair<int64_t, const SequencedBatch *>, Item> items;
    int64_t longest = 0;
  };

  Table reads_, writes_; // separate, because a read cannot conflict with another read
};

} // namespace eccl
