// Keeps a vector of weak references from growing without bound. The communicator and the exit
// registry use it under their own mutexes.
#pragma once

#include <algorithm>
#include <vector>

namespace eccl {

// Removes expired items only when the vector is about to grow, so the amortised cost is constant.
template <class T, class IsExpired>
void append_and_prune(std::vector<T> &list, T item, IsExpired is_expired) {
  if (list.size() == list.capacity()) {
    list.erase(std::remove_if(list.begin(), list.end(), is_expired), list.end());
    list.reserve(2 * list.size());
  }
  list.push_back(std::move(item));
}

} // namespace eccl
