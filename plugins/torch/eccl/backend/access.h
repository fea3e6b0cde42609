// The memory that a call reads and writes, and which calls conflict over it.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/FunctionRef.h>
#include <c10/util/SmallVector.h>

#include <map>

namespace eccl {

class SequencedBatch;

// Exactly the bytes of a tensor's elements, so that two columns of a matrix do not overlap.
struct Region {
  struct Dimension {
    int64_t stride, last_index; // the stride is in bytes
  };

  explicit Region(const at::Tensor &tensor);

  bool overlaps(const Region &other) const;
  // May say false where the answer is true.
  bool covers(const Region &other) const;

  c10::Device device = c10::kCPU;
  int64_t begin = 0, end = 0;
  c10::SmallVector<Dimension, 0> dimensions; // none if it has no gaps
};

enum class Write {
  none,
  direct,    // by the library, while the call runs
  copy_back, // from a temporary, once the call has run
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

// The accesses of many calls, searched by address.
class AccessIndex {
public:
  using Owner = std::shared_ptr<SequencedBatch>;
  using Visit = c10::function_ref<void(const Access &, const Owner &)>;

  void insert(const Access &access, const Owner &owner = nullptr);
  void erase(const Access &access, const SequencedBatch &owner);
  // Keeps the index short when many calls are queued on one tensor.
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

  Table reads_, writes_; // apart, since reads do not conflict with each other
};

} // namespace eccl
