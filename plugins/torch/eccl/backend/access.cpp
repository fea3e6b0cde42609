#include "access.h"

namespace eccl {
namespace {

using Dimensions = c10::ArrayRef<Region::Dimension>;

// Returns the offset of the last byte that the dimensions reach.
int64_t span(Dimensions dimensions) {
  int64_t offset = 0;
  for (const Region::Dimension &dimension : dimensions)
    offset += dimension.stride * dimension.last_index;
  return offset;
}

// Returns whether some choice of indices gives `offset`. The strides descend, so in the usual
// layouts only one or two indices of each dimension are candidates.
bool reaches(Dimensions dimensions, int64_t offset) {
  if (dimensions.empty())
    return offset == 0;
  const auto [stride, last_index] = dimensions[0];
  const Dimensions inner = dimensions.slice(1);
  const int64_t inner_span = span(inner);
  for (int64_t index = std::min(last_index, offset / stride);
       index >= 0 && offset - index * stride <= inner_span; index--)
    if (reaches(inner, offset - index * stride))
      return true;
  return false;
}

} // namespace

Region::Region(const at::Tensor &tensor) {
  // A sparse result replaces the tensor's memory, so the TensorImpl's address identifies the
  // tensor.
  if (tensor.is_sparse()) {
    begin = reinterpret_cast<intptr_t>(tensor.unsafeGetTensorImpl());
    end = begin + 1;
    return;
  }
  if (tensor.numel() == 0)
    return;
  device = tensor.device();
  begin = reinterpret_cast<intptr_t>(tensor.data_ptr());
  if (tensor.is_non_overlapping_and_dense()) {
    end = begin + static_cast<int64_t>(tensor.nbytes());
    return;
  }
  const int64_t item = tensor.element_size();
  dimensions.push_back({1, item - 1});
  for (int64_t i = 0; i < tensor.dim(); i++)
    if (tensor.stride(i) > 0)
      dimensions.push_back({tensor.stride(i) * item, tensor.size(i) - 1});
  end = begin + span(dimensions) + 1;
}

// The regions overlap if begin + a == (other.end - 1) - b, for an offset a in this region and an
// offset b in the other, counted down from its last byte. So the dimensions of both regions
// together must reach the offset other.end - 1 - begin.
bool Region::overlaps(const Region &other) const {
  if (device != other.device || std::max(begin, other.begin) >= std::min(end, other.end))
    return false;
  if (dimensions.empty() && other.dimensions.empty())
    return true;
  std::map<int64_t, int64_t, std::greater<>> by_stride;
  for (const Region *region : {this, &other}) {
    if (region->dimensions.empty())
      by_stride[1] += region->end - region->begin - 1;
    for (const Dimension &dimension : region->dimensions)
      by_stride[dimension.stride] += dimension.last_index;
  }
  std::vector<Dimension> both;
  both.reserve(by_stride.size());
  for (const auto &[stride, last_index] : by_stride)
    both.push_back({stride, last_index});
  return reaches(both, other.end - 1 - begin);
}

bool Region::covers(const Region &other) const {
  const auto same = [](const Dimension &a, const Dimension &b) {
    return a.stride == b.stride && a.last_index == b.last_index;
  };
  return device == other.device && begin <= other.begin && other.end <= end &&
         (dimensions.empty() || std::equal(dimensions.begin(), dimensions.end(),
                                           other.dimensions.begin(), other.dimensions.end(), same));
}

// ---- AccessIndex ----

void AccessIndex::insert(const Access &access, const Owner &owner) {
  const int64_t length = access.region.end - access.region.begin;
  Table &table = access.writes() ? writes_ : reads_;
  table.longest = table.items.empty() ? length : std::max(table.longest, length);
  table.items.emplace(std::pair(access.region.begin, owner.get()), Item{access, owner});
}

void AccessIndex::erase(const Access &access, const SequencedBatch &owner) {
  (access.writes() ? writes_ : reads_).items.erase({access.region.begin, &owner});
}

void AccessIndex::erase_covered_by(const Region &region) {
  for (Table *table : {&reads_, &writes_})
    for (auto item = table->items.lower_bound({region.begin, nullptr});
         item != table->items.end() && item->first.first < region.end;)
      item = region.covers(item->second.access.region) ? table->items.erase(item) : std::next(item);
}

void AccessIndex::for_each_conflict(const Access &access, Visit visit) const {
  if (empty())
    return;
  for (const Table *table : {&writes_, &reads_}) {
    for (auto item = table->items.lower_bound({access.region.begin - table->longest, nullptr});
         item != table->items.end() && item->first.first < access.region.end; ++item)
      if (access.region.overlaps(item->second.access.region))
        visit(item->second.access, item->second.owner);
    if (!access.writes())
      break;
  }
}

bool AccessIndex::has_conflict(const Access &access) const {
  bool found = false;
  for_each_conflict(access, [&](const Access &, const Owner &) { found = true; });
  return found;
}

} // namespace eccl
