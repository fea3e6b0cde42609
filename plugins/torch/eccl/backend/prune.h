#pragma once

#include <algorithm>
#include <vector>

namespace eccl {

// Sweeps only when the vector is about to grow, which keeps the cost of a call constant.
template <class T, class IsDead>
void append_and_prune(std::vector<T> &list, T item, IsDead is_expired) {
  if (list.size() == list.capacity()) {
    list.erase(std::remove_if(list.begin(), list.end(), is_expired), list.end());
    list.reserve(2 * list.size());
  }
  list.push_back(std::move(item));
}

} // namespace eccl
