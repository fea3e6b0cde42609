// Keeps a tensor's memory where it is while a call uses it.
//
// Holding the storage is not enough: resize_ and share_memory_ give a storage new memory and free
// the old. Ordinary and borrowed CPU memory is therefore freed only when its last pin goes. Other
// allocators recognise their memory by its deleter, so their storages refuse to be resized instead.
#pragma once

#include <ATen/core/Tensor.h>

namespace eccl {

class StorageGuard {
public:
  explicit StorageGuard(const at::Tensor &tensor);
  StorageGuard(StorageGuard &&other) noexcept;
  ~StorageGuard();

  // A tensor on the pinned memory that nothing done to `tensor` later can redirect.
  at::Tensor stable_view(const at::Tensor &tensor) const;
  // Unlike the destructor, it never needs the GIL.
  void allow_resizing();

private:
  c10::Storage storage_;
  std::shared_ptr<void> memory_;
  bool forbids_resizing_ = false;
};

} // namespace eccl
