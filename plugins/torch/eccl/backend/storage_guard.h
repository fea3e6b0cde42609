// Keeps a tensor's memory valid while a call uses it. Each Operation owns a guard for each tensor.
//
// A reference to the storage is not enough, because resize_ and share_memory_ give a storage new
// memory and free the old. So ordinary and external CPU memory is freed only with its last guard.
// Other allocators recognise their memory by its deleter, so their storages are made unresizable
// instead.
//
// A guard belongs to its operation. The table that all guards share has its own mutex.
#pragma once

#include <ATen/core/Tensor.h>

namespace eccl {

class StorageGuard {
public:
  explicit StorageGuard(const at::Tensor &tensor);
  StorageGuard(StorageGuard &&other) noexcept;
  StorageGuard &operator=(StorageGuard &&other) noexcept;
  ~StorageGuard();

  // Returns a view of the guarded memory that no later change to `tensor` can redirect.
  at::Tensor stable_view(const at::Tensor &tensor) const;
  // Unlike the destructor, this never needs the GIL.
  void allow_resizing();

private:
  c10::Storage storage_;
  std::shared_ptr<void> memory_;
  bool forbids_resizing_ = false;
};

} // namespace eccl
